{{/* Short enough for the longest suffix, and for a StatefulSet's revision label. */}}
{{- define "plimsoll.name" -}}
{{- contains "plimsoll" .Release.Name | ternary .Release.Name (printf "%s-plimsoll" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "plimsoll.selector" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "plimsoll.labels" -}}
{{ include "plimsoll.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes root, and optionally suffix, labels and clusterScoped. */}}
{{- define "plimsoll.metadata" -}}
metadata:
  name: {{ include "plimsoll.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
  {{- if not .clusterScoped }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "plimsoll.labels" .root | nindent 4 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "plimsoll.host" -}}
{{ include "plimsoll.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The cluster's version without a vendor's suffix. A scheduler must never be a newer minor than its API server. */}}
{{- define "plimsoll.schedulerTag" -}}
{{- $cluster := regexFind "[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version -}}
{{- $tag := .Values.scheduler.image.tag | default (printf "v%s" $cluster) -}}
{{- with regexFind "^v?[0-9]+\\.[0-9]+\\.[0-9]+" $tag -}}
{{- if gt (semver .).Minor (semver $cluster).Minor -}}
{{- fail (printf "scheduler.image.tag %s is newer than the cluster (v%s): use the same minor version or the one before" $tag $cluster) -}}
{{- end -}}
{{- end -}}
{{- $tag -}}
{{- end }}

{{- define "plimsoll.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
