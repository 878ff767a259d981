# For promtool. In each test the gate "bad" has the fault, and "good" comes close to it.
rule_files: [../../charts/kubelet-gate/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="kubelet-gate", instance="bad"}', values: 0x10}
      - {series: 'up{job="kubelet-gate", instance="good"}', values: 1x6 0x3}
      - {series: 'up{job="another", instance="good"}', values: 0x10}
    alert_rule_test:
      - alertname: KubeletGateDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: kubelet-gate, instance: bad}
            exp_annotations:
              summary: The gate bad does not answer.
              description: Its callers get nothing. If it is inline, kubectl logs and exec fail on its node too.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_requests_total{instance="bad", route="stats", outcome="ok"}', values: 0+8x20}
      - {series: 'kubelet_gate_requests_total{instance="bad", route="pods", outcome="upstream_refused"}', values: 0+2x20}
      - {series: 'kubelet_gate_requests_total{instance="bad", route="pods", outcome="too_many_open"}', values: 0+1x20}
      - {series: 'kubelet_gate_requests_total{instance="good", route="stats", outcome="forbidden"}', values: 0+99x20}
      - {series: 'kubelet_gate_requests_total{instance="good", route="pods", outcome="upstream_failed"}', values: 0+2x20}
      - {series: 'kubelet_gate_requests_total{instance="good", route="pods", outcome="rate_limited"}', values: 5x20}
    alert_rule_test:
      - alertname: KubeletGateUpstreamFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Over a tenth of the requests to bad fail at the kubelet.
              description: The gate's audit events give the cause, and helm test names any right that it lacks.
      - alertname: KubeletGateThrottling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: bad}
            exp_annotations:
              summary: The gate bad keeps answering 429.
              description: Its audit events name the caller that is over --caller-qps or --max-requests-per-caller.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_reviews_total{instance="bad", kind="token", result="error"}', values: 0+1x20}
      - {series: 'kubelet_gate_reviews_total{instance="good", kind="token", result="error"}', values: 0x16 9x3}
      - {series: 'kubelet_gate_reviews_total{instance="good", kind="token", result="refused"}', values: 0+9x20}
    alert_rule_test:
      - alertname: KubeletGateReviewsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The gate bad gets no verdicts from the API server.
              description: Callers get 503 once their cached verdicts expire.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_audit_events_total{instance="bad", sink="log", result="dropped"}', values: 0x16 1x3}
      - {series: 'kubelet_gate_audit_events_total{instance="good", sink="log", result="dropped"}', values: 0 1x19}
      - {series: 'kubelet_gate_audit_events_total{instance="good", sink="log", result="written"}', values: 0+9x20}
    alert_rule_test:
      - alertname: KubeletGateAuditEventsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, sink: log, result: dropped}
            exp_annotations:
              summary: The gate bad drops audit events meant for its log.
              description: The sink is failing or too slow, so the audit trail has gaps.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_reload_failing{instance="bad", config="policy"}', values: 1x20}
      - {series: 'kubelet_gate_reload_failing{instance="good", config="policy"}', values: 1x16 0x3}
    alert_rule_test:
      - alertname: KubeletGateReloadFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, config: policy}
            exp_annotations:
              summary: The gate bad cannot load its changed policy files.
              description: It goes on with the last good ones, and would not start again. Its log names the fault.

  - interval: 1m
    input_series: # 13 and 15 days after the test's start
      - series: 'kubelet_gate_certificate_expiry_timestamp_seconds{instance="bad", certificate="serving"}'
        values: 1123200x70
      - series: 'kubelet_gate_certificate_expiry_timestamp_seconds{instance="good", certificate="serving"}'
        values: 1296000x70
    alert_rule_test:
      - alertname: KubeletGateCertificateExpiring
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, certificate: serving}
            exp_annotations:
              summary: The serving certificate of bad expires within 14 days.
              description: helm upgrade renews one that the chart generated.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_device_health{namespace="a", pod="bad", device="gpu-0", health="Unhealthy"}', values: 1x5}
      - {series: 'kubelet_gate_device_health{namespace="a", pod="good", device="gpu-1", health="Unknown"}', values: 1x5}
    alert_rule_test:
      - alertname: KubeletGateDeviceUnhealthy
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, pod: bad, device: gpu-0, health: Unhealthy}
            exp_annotations:
              summary: The device gpu-0 of a/bad is unhealthy.
              description: Its plugin or driver says so. The pod keeps the device until it is deleted.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_node_account_policy_missing{job="gate", instance="a", account_namespace="bad", policy="tokens"}', values: 1x20}
      - {series: 'kubelet_gate_node_account_policy_missing{job="gate", instance="b", account_namespace="bad", policy="tokens"}', values: 1x20}
      - {series: 'kubelet_gate_node_account_policy_missing{job="gate", instance="a", account_namespace="bad", policy="enroll"}', values: 0x20}
      - {series: 'kubelet_gate_enroll_gate_expected{account_namespace="good", account="never"}', values: 1x20}
      - {series: 'kubelet_gate_enroll_gate_expected{account_namespace="good", account="waiting"}', values: 1x20}
      - {series: 'kubelet_gate_enroll_gate_expected{account_namespace="good", account="slow"}', values: 1x20}
      - {series: 'kubelet_gate_node_account_token_held{account_namespace="good", account="waiting"}', values: 0x20}
      - {series: 'kubelet_gate_node_account_token_held{account_namespace="good", account="slow"}', values: _x17 0 0 1 1}
      - {series: 'kubelet_gate_node_account_token_held{account_namespace="bad", account="never"}', values: 1x20}
      - {series: 'kubelet_gate_enroll_ready{account_namespace="good"}', values: 1x15 0x4}
      - {series: 'kubelet_gate_enroll_pending_nodes{instance="bad"}', values: 1x20}
      - {series: 'kubelet_gate_enroll_pending_nodes{instance="good"}', values: 0x10 5000x9}
    alert_rule_test:
      - alertname: KubeletGateAdmissionPolicyMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: gate, account_namespace: bad, policy: tokens}
            exp_annotations:
              summary: The tokens admission policy of the node accounts in bad is not in force.
              description: The gates forward nothing until it is back. helm upgrade restores it; find out who removed it.
      - alertname: KubeletGateMissingOnNode
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, account_namespace: good, account: never}
            exp_annotations:
              summary: No gate runs on the node never.
              description: Its pod has never started, or is gone. The events of the DaemonSet and of that pod say why.
      - alertname: KubeletGateWithoutToken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, account_namespace: good, account: waiting}
            exp_annotations:
              summary: The gate on the node waiting has no token for its kubelet.
              description: It can forward nothing. Its log says why.
      - alertname: KubeletGateEnrollmentDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, account_namespace: bad}
            exp_annotations:
              summary: The controller of the node accounts in bad is gone or not ready.
              description: A node that joins gets no account, and an edited role is not repaired.
      - alertname: KubeletGateEnrollmentStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The controller bad cannot finish the accounts of some nodes.
              description: Its log names the node and the API server's answer.

  - interval: 1m
    input_series: # the good gate shed a few requests, once
      - {series: 'kubelet_gate_shed_total{instance="bad", resource="memory"}', values: 0+3x20}
      - {series: 'kubelet_gate_shed_total{instance="good", resource="reviews"}', values: 0x16 5x3}
    alert_rule_test:
      - alertname: KubeletGateShedding
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, resource: memory}
            exp_annotations:
              summary: The gate bad keeps refusing or cutting requests for lack of memory.
              description: The caller that holds most loses first, and its audit events name it. For memory, raise the limit.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_audit_sensitive_log_largest_use_bytes{instance="bad"}', values: 76x10}
      - {series: 'kubelet_gate_audit_sensitive_log_share_bytes{instance="bad"}', values: 100x10}
      - {series: 'kubelet_gate_audit_sensitive_log_largest_use_bytes{instance="good"}', values: 74x10}
      - {series: 'kubelet_gate_audit_sensitive_log_share_bytes{instance="good"}', values: 100x10}
      - {series: 'kubelet_gate_audit_disk_free_bytes{instance="bad", sink="log"}', values: 268000000x10}
      - {series: 'kubelet_gate_audit_disk_free_bytes{instance="bad", sink="sensitive_log"}', values: 268000000x10}
      - {series: 'kubelet_gate_audit_disk_free_bytes{instance="good", sink="log"}', values: 269000000x10}
    alert_rule_test:
      - alertname: KubeletGateAuditRoomLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: A caller has nearly used up its share of the sensitive audit log of bad.
              description: Its execs will soon be refused. Raise --audit-log-maxbackup, or ship and remove old backups.
      - alertname: KubeletGateAuditDiskLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The disk for the audit logs of bad has less than 256 MiB free.
              description: Once it is full, events are dropped and every exec is refused.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_recording_capacity_bytes{instance="bad"}', values: 1000x20}
      - {series: 'kubelet_gate_recording_capacity_bytes{instance="good"}', values: 1000x20}
      - {series: 'kubelet_gate_recording_room_bytes{instance="bad"}', values: 600-50x10 100x10}
      - {series: 'kubelet_gate_recording_room_bytes{instance="good"}', values: 400x20}
      - {series: 'kubelet_gate_recordings_removed_total{instance="bad", reason="young"}', values: 0x15 1x5}
      - {series: 'kubelet_gate_recordings_removed_total{instance="good", reason="old"}', values: 0+9x20}
    alert_rule_test:
      - alertname: KubeletGateRecordingRoomLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The gate bad has little room left for recordings.
              description: Large sessions will soon lose their output. Raise sessionRecording.maxTotal, or lower sessionRecording.minAge.
      - alertname: KubeletGateRecordingsRemovedEarly
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, reason: young}
            exp_annotations:
              summary: The gate bad has removed recordings before sessionRecording.minAge.
              description: Its folder was full, and a caller that held little needed room. Its log names the files.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_collector_namings_total{instance="bad", naming="unasked"}', values: 0x18 1x2}
      - {series: 'kubelet_gate_collector_namings_total{instance="bad", naming="unknown"}', values: 0+1x20}
      - {series: 'kubelet_gate_collector_namings_total{instance="good", naming="unknown"}', values: 0x18 5x2}
      - {series: 'kubelet_gate_collector_namings_total{instance="good", naming="named"}', values: 0+9x20}
      - {series: 'up{instance="bad", job="kubelet-gate-collector"}', values: 0x20}
      - {series: 'up{instance="good", job="kubelet-gate-collector"}', values: 1x20}
      - {series: 'kubelet_gate_collector_volume_used_bytes{instance="bad"}', values: 70x20}
      - {series: 'kubelet_gate_collector_volume_free_bytes{instance="bad"}', values: 30x20}
      - {series: 'kubelet_gate_collector_volume_used_bytes{instance="good"}', values: 60x20}
      - {series: 'kubelet_gate_collector_volume_free_bytes{instance="good"}', values: 40x20}
    alert_rule_test:
      - alertname: KubeletGateSessionUnasked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, naming: unasked}
            exp_annotations:
              summary: A session was opened in the API server's name, and nobody had asked the API server for it.
              description: Find it with kubectl get sessions --all-namespaces --field-selector naming=unasked.
      - alertname: KubeletGateSessionsUnknown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, naming: unknown}
            exp_annotations:
              summary: The collector bad keeps failing to name sessions.
              description: It restarts or stalls, or someone floods the witness. Its log says which.
      - alertname: KubeletGateCollectorDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, job: kubelet-gate-collector}
            exp_annotations:
              summary: The collector bad does not answer.
              description: Sessions get no person, evidence stays on the nodes, and no namespace finishes deleting.
      - alertname: KubeletGateCollectorVolumeLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The volume of the collector bad is over two thirds full.
              description: The nodes that hold most will have to wait first. Enlarge the volume, or lower collector.retention.

  - interval: 1m
    input_series: # the good gate met a collector that was restarting
      - {series: 'kubelet_gate_upload_failures_total{instance="bad", reason="failed"}', values: 0+6x20}
      - {series: 'kubelet_gate_upload_failures_total{instance="good", reason="failed"}', values: 0x16 5x3}
    alert_rule_test:
      - alertname: KubeletGateUploadsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, reason: failed}
            exp_annotations:
              summary: The gate bad cannot send evidence to the collector.
              description: It stays on the node meanwhile, and would be lost with the node. The gate's log says why.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_enroll_old_role_kept{instance="bad"}', values: 1x70}
      - {series: 'kubelet_gate_enroll_old_role_kept{instance="good"}', values: 0x20 1x50}
    alert_rule_test:
      - alertname: KubeletGateOldRoleKept
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Every gate still has its role for all nodes, from before the node accounts.
              description: The controller's log names the old pod that it waits for. Finish the rollout, or delete that pod.

  - interval: 1m
    input_series:
      - {series: 'kubelet_gate_node_guarded{instance="a", node="bad"}', values: 0x30}
      - {series: 'kubelet_gate_node_guarded{instance="b", node="good"}', values: 1x27 0x2}
      - {series: 'kubelet_gate_node_account_token_held{instance="b", account_namespace="inline", account="good"}', values: 1x30}
      - {series: 'kubelet_gate_enroll_gate_expected{account_namespace="inline", account="good"}', values: 1x30}
      - {series: 'kubelet_gate_enroll_gate_expected{account_namespace="inline", account="never"}', values: 1x30}
      - {series: 'kubelet_gate_enroll_gate_expected{account_namespace="not-inline", account="other"}', values: 1x30}
      - {series: 'kubelet_gate_unguarded_periods_total{instance="bad", reason="rules_removed"}', values: 1x25 2x4}
      - {series: 'kubelet_gate_unguarded_periods_total{instance="restarted", reason="lease_ended"}', values: _x25 1x5}
      - {series: 'kubelet_gate_unguarded_periods_total{instance="good", reason="rules_removed"}', values: 1x30}
      - {series: 'kubelet_gate_unguarded_periods_total{instance="good", reason="node_started"}', values: 0x25 1x4}
    alert_rule_test:
      - alertname: KubeletGateNodeUnguarded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, node: bad}
            exp_annotations:
              summary: The node bad has no working gate in front of its kubelet.
              description: Its kubelet is open, or will be when the lease ends. kubectl describe says why, of its pod or the DaemonSet.
          - exp_labels: {severity: critical, node: never}
            exp_annotations:
              summary: The node never has no working gate in front of its kubelet.
              description: Its kubelet is open, or will be when the lease ends. kubectl describe says why, of its pod or the DaemonSet.
      - alertname: KubeletGateNodeWasUnguarded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, reason: rules_removed}
            exp_annotations:
              summary: The kubelet behind bad was open for a time (rules_removed).
              description: It is guarded again. The audit event with the mark unguarded says from when to when.
          - exp_labels: {severity: warning, instance: restarted, reason: lease_ended}
            exp_annotations:
              summary: The kubelet behind restarted was open for a time (lease_ended).
              description: It is guarded again. The audit event with the mark unguarded says from when to when.
