apiVersion: v1
kind: Service
{{ include "plimsoll.metadata" (dict "root" . "suffix" "metrics") }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "plimsoll.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "plimsoll.metadata" (dict "root" $ "labels" .serviceMonitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels:
      {{- include "plimsoll.selector" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .serviceMonitor.interval }}}
{{- end }}
{{- if .prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "plimsoll.metadata" (dict "root" $ "labels" .prometheusRule.labels) }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "plimsoll.metadata" (dict "root" $ "suffix" "dashboard" "labels" .dashboard.labels) }}
data:
  plimsoll.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
