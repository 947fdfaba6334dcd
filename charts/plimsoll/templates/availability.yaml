apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "plimsoll.metadata" (dict "root" .) }}
spec:
  # Neither a lone replica nor a broken one may block a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "plimsoll.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "plimsoll.metadata" (dict "root" . "clusterScoped" true) }}
description: Keeps Plimsoll from being preempted by the pods that it places.
value: 1000000000
preemptionPolicy: Never
{{- end }}
