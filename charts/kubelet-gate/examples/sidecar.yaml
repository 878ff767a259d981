# An agent that holds no credential: it reads its node's metrics in plain HTTP from a gate in its own pod.
# Change the two images, and apply it with kubectl. It meets the restricted Pod Security level.
apiVersion: v1
kind: Namespace
metadata:
  name: sidecar-example
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gate, namespace: sidecar-example}
automountServiceAccountToken: false
---
# What the gate itself needs. By the label, `kubelet-gate rbac scan` knows these rights as a gate's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sidecar-example-gate, labels: {app.kubernetes.io/name: kubelet-gate}}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sidecar-example-gate, labels: {app.kubernetes.io/name: kubelet-gate}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sidecar-example-gate}
subjects: [{kind: ServiceAccount, name: gate, namespace: sidecar-example}]
---
# What the agent may do. Its user exists only as the gate's --local-user.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sidecar-example-agent}
rules:
  - {apiGroups: [kubelet-gate], resources: [nodes/metrics-resource], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sidecar-example-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sidecar-example-agent}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "sidecar-example:agent"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: sidecar-example}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      serviceAccountName: gate
      automountServiceAccountToken: false # or the agent would get the token too
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: gate
          restartPolicy: Always # a sidecar: it is ready before the agent starts, and ends after it
          image: localhost/kubelet-gate:0.3.0
          args:
            - serve
            # Whoever can port-forward to this pod is the local user too. If the agent can use a Unix socket, prefer
            # unix:/run/gate/socket in an emptyDir that both containers mount.
            - --local-listen-address=127.0.0.1:10270
            - --local-user=sidecar-example:agent
            - --routes=metrics-resource,metrics-cadvisor
            - --upstream=https://[$(NODE_IP)]:10250
            - --upstream-token-file=/var/run/secrets/kubernetes.io/serviceaccount/token
            - --admin-listen-address=:10271
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          startupProbe:
            httpGet: {path: /readyz, port: 10271}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: 10271}
            timeoutSeconds: 3
          resources: {requests: {cpu: 10m, memory: 24Mi}, limits: {memory: 256Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: agent
          image: busybox:1
          command: [sh, -c]
          args:
            - |
              trap exit TERM
              while true; do
                wget -qO- http://127.0.0.1:10270/metrics/resource | grep ^node_
                sleep 30 & wait
              done
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
