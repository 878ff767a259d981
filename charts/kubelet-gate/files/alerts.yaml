# A Prometheus rule file. It expects the admin port to be scraped as the job kubelet-gate.
groups:
  - name: kubelet-gate
    rules:
      - alert: KubeletGateDown
        expr: up{job="kubelet-gate"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gate {{ $labels.instance }} does not answer.
          description: Its callers get nothing. If it is inline, kubectl logs and exec fail on its node too.

      - alert: KubeletGateUpstreamFailing
        expr: |
          sum without (route, outcome) (rate(kubelet_gate_requests_total{outcome=~"upstream_.+|view_failed"}[5m]))
            / sum without (route, outcome) (rate(kubelet_gate_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the requests to {{ $labels.instance }} fail at the kubelet.
          description: The gate's audit events give the cause, and helm test names any right that it lacks.

      - alert: KubeletGateReviewsFailing
        expr: sum without (kind, result) (rate(kubelet_gate_reviews_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.instance }} gets no verdicts from the API server.
          description: Callers get 503 once their cached verdicts expire.

      - alert: KubeletGateAuditEventsDropped
        expr: increase(kubelet_gate_audit_events_total{result="dropped"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.instance }} drops audit events meant for its {{ $labels.sink }}.
          description: The sink is failing or too slow, so the audit trail has gaps.

      - alert: KubeletGateAuditRoomLow
        expr: kubelet_gate_audit_sensitive_log_largest_use_bytes > 0.75 * kubelet_gate_audit_sensitive_log_share_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A caller has nearly used up its share of the sensitive audit log of {{ $labels.instance }}.
          description: Its execs will soon be refused. Raise --audit-log-maxbackup, or ship and remove old backups.

      - alert: KubeletGateAuditDiskLow
        expr: min without (sink) (kubelet_gate_audit_disk_free_bytes) < 256 * 2^20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk for the audit logs of {{ $labels.instance }} has less than 256 MiB free.
          description: Once it is full, events are dropped and every exec is refused.

      - alert: KubeletGateReloadFailing
        expr: kubelet_gate_reload_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.instance }} cannot load its changed {{ $labels.config }} files.
          description: It goes on with the last good ones, and would not start again. Its log names the fault.

      - alert: KubeletGateCertificateExpiring
        expr: kubelet_gate_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} expires within 14 days.
          description: helm upgrade renews one that the chart generated.

      - alert: KubeletGateThrottling
        expr: |
          sum without (route, outcome) (rate(kubelet_gate_requests_total{outcome=~"rate_limited|too_many_open"}[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The gate {{ $labels.instance }} keeps answering 429.
          description: Its audit events name the caller that is over --caller-qps or --max-requests-per-caller.

      - alert: KubeletGateRecordingRoomLow
        expr: kubelet_gate_recording_room_bytes < 0.15 * kubelet_gate_recording_capacity_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.instance }} has little room left for recordings.
          description: Large sessions will soon lose their output. Raise sessionRecording.maxTotal, or lower sessionRecording.minAge.

      - alert: KubeletGateRecordingsRemovedEarly
        expr: increase(kubelet_gate_recordings_removed_total{reason="young"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: The gate {{ $labels.instance }} has removed recordings before sessionRecording.minAge.
          description: Its folder was full, and a caller that held little needed room. Its log names the files.

      - alert: KubeletGateUploadsFailing
        expr: increase(kubelet_gate_upload_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.instance }} cannot send evidence to the collector.
          description: It stays on the node meanwhile, and would be lost with the node. The gate's log says why.

      - alert: KubeletGateShedding
        expr: rate(kubelet_gate_shed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gate {{ $labels.instance }} keeps refusing or cutting requests for lack of {{ $labels.resource }}.
          description: The caller that holds most loses first, and its audit events name it. For memory, raise the limit.

      # Needs a scrape of /metrics/devices through the gate.
      - alert: KubeletGateDeviceUnhealthy
        expr: kubelet_gate_device_health{health="Unhealthy"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The device {{ $labels.device }} of {{ $labels.namespace }}/{{ $labels.pod }} is unhealthy.
          description: Its plugin or driver says so. The pod keeps the device until it is deleted.

      # These need upstream.nodeAccounts, and a scrape of its controller as well.
      - alert: KubeletGateAdmissionPolicyMissing
        expr: count by (job, account_namespace, policy) (kubelet_gate_node_account_policy_missing == 1)
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.policy }} admission policy of the node accounts in {{ $labels.account_namespace }} is not in force.
          description: The gates forward nothing until it is back. helm upgrade restores it; find out who removed it.

      - alert: KubeletGateMissingOnNode
        expr: |
          max by (account_namespace, account) (kubelet_gate_enroll_gate_expected)
            unless max by (account_namespace, account) (kubelet_gate_node_account_token_held)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No gate runs on the node {{ $labels.account }}.
          description: Its pod has never started, or is gone. The events of the DaemonSet and of that pod say why.

      - alert: KubeletGateWithoutToken
        expr: kubelet_gate_node_account_token_held == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gate on the node {{ $labels.account }} has no token for its kubelet.
          description: It can forward nothing. Its log says why.

      - alert: KubeletGateEnrollmentDown
        expr: |
          count by (account_namespace) (kubelet_gate_node_account_token_held)
            unless count by (account_namespace) (kubelet_gate_enroll_ready == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller of the node accounts in {{ $labels.account_namespace }} is gone or not ready.
          description: A node that joins gets no account, and an edited role is not repaired.

      - alert: KubeletGateOldRoleKept
        expr: kubelet_gate_enroll_old_role_kept == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Every gate still has its role for all nodes, from before the node accounts.
          description: The controller's log names the old pod that it waits for. Finish the rollout, or delete that pod.

      - alert: KubeletGateEnrollmentStuck
        expr: kubelet_gate_enroll_pending_nodes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller {{ $labels.instance }} cannot finish the accounts of some nodes.
          description: Its log names the node and the API server's answer.

      - alert: KubeletGateSessionUnasked
        expr: increase(kubelet_gate_collector_namings_total{naming="unasked"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A session was opened in the API server's name, and nobody had asked the API server for it.
          description: Find it with kubectl get sessions --all-namespaces --field-selector naming=unasked.

      - alert: KubeletGateSessionsUnknown
        expr: increase(kubelet_gate_collector_namings_total{naming="unknown"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The collector {{ $labels.instance }} keeps failing to name sessions.
          description: It restarts or stalls, or someone floods the witness. Its log says which.

      - alert: KubeletGateCollectorDown
        expr: up{job="kubelet-gate-collector"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The collector {{ $labels.instance }} does not answer.
          description: Sessions get no person, evidence stays on the nodes, and no namespace finishes deleting.

      - alert: KubeletGateCollectorVolumeLow
        expr: 2 * kubelet_gate_collector_volume_free_bytes < kubelet_gate_collector_volume_used_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The volume of the collector {{ $labels.instance }} is over two thirds full.
          description: The nodes that hold most will have to wait first. Enlarge the volume, or lower collector.retention.

      # These are for the inline shape. The second half names a node whose gate does not run at all.
      - alert: KubeletGateNodeUnguarded
        expr: |
          max by (node) (kubelet_gate_node_guarded) == 0
            or max by (node) (label_replace(
              kubelet_gate_enroll_gate_expected
                unless on (account_namespace, account) kubelet_gate_node_account_token_held
                and on (account_namespace) (kubelet_gate_node_account_token_held and on (instance) kubelet_gate_node_guarded),
              "node", "$1", "account", "(.*)"))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The node {{ $labels.node }} has no working gate in front of its kubelet.
          description: Its kubelet is open, or will be when the lease ends. kubectl describe says why, of its pod or the DaemonSet.

      - alert: KubeletGateNodeWasUnguarded
        expr: |
          kubelet_gate_unguarded_periods_total{reason=~"rules_removed|lease_ended"} > 0
            unless kubelet_gate_unguarded_periods_total == kubelet_gate_unguarded_periods_total offset 15m
        labels: {severity: warning}
        annotations:
          summary: The kubelet behind {{ $labels.instance }} was open for a time ({{ $labels.reason }}).
          description: It is guarded again. The audit event with the mark unguarded says from when to when.
