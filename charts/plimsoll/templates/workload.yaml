{{- $name := include "plimsoll.name" . -}}
{{- $sidecar := eq .Values.mode "scheduler" -}}
apiVersion: apps/v1
kind: {{ .Values.persistence.enabled | ternary "StatefulSet" "Deployment" }}
{{ include "plimsoll.metadata" (dict "root" .) }}
spec:
  {{- /* Replicas behind one Service would each know only part of the pods in flight. */}}
  replicas: {{ $sidecar | ternary .Values.scheduler.replicas 1 | int }}
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "plimsoll.selector" . | nindent 6 }}
  {{- if .Values.persistence.enabled }}
  serviceName: {{ $name }}-metrics
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.persistence.size }}}
  {{- else }}
  # An old pod goes only after a new one has copied its history.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "plimsoll.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ print (include "plimsoll.config" .) (include "plimsoll.schedulerConfig" .) | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: plimsoll
        {{- if not .Values.persistence.enabled }}
        # Otherwise the emptyDir would keep cluster-autoscaler from ever removing this node.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: state
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $name }}
      # A Service named plimsoll would otherwise fill the environment with PLIMSOLL_ variables.
      enableServiceLinks: false
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      # Preferred, not required, so that a one-node cluster can run and upgrade it.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "plimsoll.selector" . | nindent 14 }}
      containers:
        {{- include "plimsoll.container" . | nindent 8 }}
        {{- if $sidecar }}
        {{- include "plimsoll.schedulerContainer" . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if not .Values.persistence.enabled }}
        - name: state
          emptyDir: {}
        {{- end }}
        {{- with .Values.modelConfigMap }}
        - name: model
          configMap: {name: {{ quote . }}, optional: true}
        {{- end }}
        {{- with .Values.prometheusSecret }}
        - name: prometheus
          # Optional, so that a missing Secret leaves Plimsoll blind and not the scheduler down.
          secret: {secretName: {{ quote . }}, optional: true}
        {{- end }}
        {{- if not $sidecar }}
        - name: tls
          secret: {secretName: {{ .Values.extender.tlsSecret | default (printf "%s-server" $name) }}}
        {{- end }}
