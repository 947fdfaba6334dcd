apiVersion: v1
kind: ServiceAccount
metadata:
  name: emulator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-emulator
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [services], verbs: [get, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-emulator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-emulator}
subjects:
  - {kind: ServiceAccount, name: emulator, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: emulator
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: emulator}
  template:
    metadata:
      labels: {app: emulator}
    spec:
      serviceAccountName: emulator
      # The API server fetches the emulated metrics from its own loopback.
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      containers:
        - name: emulator
          image: {{ .Values.image }}
          args:
            - emulate
            - --in-cluster
            - --taint
            - --listen=127.0.0.1:18443
            - --fleet={{ .Values.fleet }}
            - --time-scale={{ .Values.timeScale }}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 18443, path: /healthz, scheme: HTTPS}
            periodSeconds: 2
