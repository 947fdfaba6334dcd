{{- define "plimsoll.config" -}}
{{- with .Values.config }}
{{- toYaml . }}
{{ end -}}
{{- if hasKey .Values.config "moves" }}
{{- fail "set moves, not config.moves: the chart works out Plimsoll's rights from it" }}
{{- end -}}
moves: {{ toJson .Values.moves }}
{{ $sidecar := eq .Values.mode "scheduler" -}}
schedulerNames: {{ $sidecar | ternary (list .Values.scheduler.name) .Values.extender.schedulerNames | toJson }}
replicas:
  namespace: {{ .Release.Namespace | quote }}
  selector: app.kubernetes.io/name=plimsoll,app.kubernetes.io/instance={{ .Release.Name }}
  {{- if $sidecar }}
  schedulerLease: {{ include "plimsoll.name" . }}
  {{- end }}
{{- end }}

{{/* In extender mode this is the part to add to your own scheduler's configuration. */}}
{{- define "plimsoll.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
{{- if eq .Values.mode "scheduler" }}
{{- if eq .Values.scheduler.name "default-scheduler" }}
{{- fail "scheduler.name cannot be default-scheduler: two schedulers would race for every pod. To extend the default scheduler, set mode=extender" }}
{{- end }}
profiles:
  - schedulerName: {{ .Values.scheduler.name | quote }}
clientConnection:
  qps: {{ int .Values.scheduler.qps }}
  burst: {{ int .Values.scheduler.burst }}
# A standby takes over within the lease and two jittered retries: under 17 s. The stock timings allow 24 s.
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ include "plimsoll.name" . }}
  leaseDuration: 12s
  renewDeadline: 9s
  retryPeriod: 1s
extenders:
  - urlPrefix: http://127.0.0.1:8888
{{- else }}
extenders:
  - urlPrefix: https://{{ with .Values.extender.clusterIP }}{{ contains ":" . | ternary (printf "[%s]" .) . }}{{ else }}{{ include "plimsoll.host" . }}{{ end }}:8443
    enableHTTPS: true
    tlsConfig:
      serverName: {{ include "plimsoll.host" . }}
      caFile: /etc/kubernetes/plimsoll/ca.crt
      certFile: /etc/kubernetes/plimsoll/tls.crt
      keyFile: /etc/kubernetes/plimsoll/tls.key
{{- end }}
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 5
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: {{ .Values.timeout }}
{{- end }}
