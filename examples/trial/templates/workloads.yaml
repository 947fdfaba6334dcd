{{- range .Values.workloads }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {app: {{ .name }}}
  template:
    metadata:
      labels: {app: {{ .name }}}
    spec:
      schedulerName: {{ .scheduler }}
      nodeSelector: {plimsoll.dev/emulated: "true"}
      tolerations:
        - {key: plimsoll.dev/emulated, operator: Exists}
      containers:
        - name: app
          image: emulated
          resources:
            requests: {cpu: {{ quote .cpu }}, memory: {{ .memory }}}
{{- end }}
