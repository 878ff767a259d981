# Rules for the API SERVER's --audit-policy-file. With them, its log names the person behind each call that it makes to
# a gate. If the API server has a policy already, put the one rule below in front of that policy's own.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  # Keep the stage ResponseStarted: it is the only event of a shell that is still open.
  - level: Metadata
    omitStages: [RequestReceived]
    resources:
      - group: ""
        resources: [pods/exec, pods/attach, pods/portforward, pods/log, nodes/proxy]
