{{/* An ordinary container, not an init sidecar: the scheduler must start even when this one cannot. */}}
{{- define "plimsoll.container" -}}
{{- $tls := eq .Values.mode "extender" -}}
- name: plimsoll
  image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args:
    - serve
    - --config=/etc/plimsoll/plimsoll.yaml
    - --state-dir=/var/lib/plimsoll
    - --usage-interval={{ .Values.usageInterval }}
    - --listen=127.0.0.1:8888
    - --metrics-listen=:8080
    {{- if $tls }}
    - --tls-listen=:8443
    - --tls-cert=/etc/plimsoll-tls/tls.crt
    - --tls-key=/etc/plimsoll-tls/tls.key
    - --tls-client-ca=/etc/plimsoll-tls/ca.crt
    {{- end }}
    {{- range .Values.extraArgs }}
    - {{ quote . }}
    {{- end }}
  env:
    - name: POD_NAME
      valueFrom:
        fieldRef: {fieldPath: metadata.name}
  ports:
    - {name: metrics, containerPort: 8080}
    {{- if $tls }}
    - {name: extender, containerPort: 8443}
    {{- end }}
  startupProbe:
    httpGet: {path: /healthz, port: metrics}
    periodSeconds: 1
    failureThreshold: 120
  readinessProbe:
    httpGet: {path: /readyz, port: metrics}
    periodSeconds: 2
    timeoutSeconds: 2
  # A hung Plimsoll delays every pod and a dead one delays none, so end it soon.
  livenessProbe:
    httpGet: {path: /healthz, port: metrics}
    periodSeconds: 5
    timeoutSeconds: 3
    failureThreshold: 3
    terminationGracePeriodSeconds: 2
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  {{- include "plimsoll.containerSecurity" . | nindent 2 }}
  volumeMounts:
    - {name: config, mountPath: /etc/plimsoll, readOnly: true}
    - {name: state, mountPath: /var/lib/plimsoll}
    {{- if .Values.modelConfigMap }}
    - {name: model, mountPath: /etc/plimsoll-model, readOnly: true}
    {{- end }}
    {{- if .Values.prometheusSecret }}
    - {name: prometheus, mountPath: /etc/plimsoll-prometheus, readOnly: true}
    {{- end }}
    {{- if $tls }}
    - {name: tls, mountPath: /etc/plimsoll-tls, readOnly: true}
    {{- end }}
{{- end }}

{{- define "plimsoll.schedulerContainer" -}}
- name: scheduler
  image: {{ printf "%s:%s" .Values.scheduler.image.repository (include "plimsoll.schedulerTag" .) | quote }}
  imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
  command:
    - kube-scheduler
    - --config=/etc/plimsoll/scheduler.yaml
    # The lookup needs a RoleBinding in kube-system, and serves only client certificates on its metrics port.
    - --authentication-skip-lookup
  ports:
    - {name: scheduler, containerPort: 10259}
  readinessProbe:
    httpGet: {path: /readyz, port: scheduler, scheme: HTTPS}
    periodSeconds: 2
    timeoutSeconds: 2
  livenessProbe:
    httpGet: {path: /livez, port: scheduler, scheme: HTTPS}
    initialDelaySeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  resources:
    {{- toYaml .Values.scheduler.resources | nindent 4 }}
  {{- include "plimsoll.containerSecurity" . | nindent 2 }}
  volumeMounts:
    - {name: config, mountPath: /etc/plimsoll, readOnly: true}
{{- end }}
