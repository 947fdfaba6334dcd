apiVersion: v1
kind: ConfigMap
{{ include "plimsoll.metadata" (dict "root" .) }}
data:
  plimsoll.yaml: |
    {{- include "plimsoll.config" . | nindent 4 }}
  scheduler.yaml: |
    {{- include "plimsoll.schedulerConfig" . | nindent 4 }}
