{{- if eq .Values.mode "extender" -}}
apiVersion: v1
kind: Service
{{ include "plimsoll.metadata" (dict "root" .) }}
spec:
  {{- with .Values.extender.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "plimsoll.selector" . | nindent 4 }}
  ports:
    - {name: extender, port: 8443, targetPort: extender}
{{- if not .Values.extender.tlsSecret }}
{{- $name := include "plimsoll.name" . }}
{{- $host := include "plimsoll.host" . }}
{{- /* The scheduler holds a copy of its certificate, so an upgrade must not replace them. */}}
{{- $secrets := dict }}
{{- range list "server" "client" }}
{{- $_ := set $secrets . (lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $name .)).data }}
{{- end }}
{{- if not (and $secrets.server $secrets.client) }}
{{- $ca := genCA (printf "%s-ca" $name) 3650 }}
{{- range $role, $hosts := dict "server" (list $host) "client" (list "kube-scheduler") }}
{{- $pair := genSignedCert $role nil $hosts 3650 $ca }}
{{- $_ := set $secrets $role (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key)) }}
{{- end }}
{{- end }}
{{- range $role, $data := $secrets }}
---
apiVersion: v1
kind: Secret
{{ include "plimsoll.metadata" (dict "root" $ "suffix" $role) }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
