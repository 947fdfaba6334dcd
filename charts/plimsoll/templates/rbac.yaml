{{- define "plimsoll.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "plimsoll.metadata" (dict "root" .root "suffix" .suffix "clusterScoped" (eq .kind "ClusterRole")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "plimsoll.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
{{- $name := include "plimsoll.name" . -}}
apiVersion: v1
kind: ServiceAccount
{{ include "plimsoll.metadata" (dict "root" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "plimsoll.metadata" (dict "root" . "clusterScoped" true) }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- if dig "failures" "enabled" true .Values.config }}
  # Warnings about nodes are a signal of failure.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  {{- end }}
  {{- if ne .Values.moves.rebalance "off" }}
  - apiGroups: [plimsoll.dev]
    resources: [podmoves]
    verbs: [list, create, delete]
  - apiGroups: [plimsoll.dev]
    resources: [podmoves/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # A label on a namespace pauses moves.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # Before a pod moves: what would replace it, and where its volumes can be reached.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers, persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  {{- end }}
  {{- if eq .Values.moves.rebalance "on" }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- if .Values.moves.consolidate }}
  # To taint the nodes that it empties.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- end }}
---
{{ include "plimsoll.binding" (dict "root" . "kind" "ClusterRole" "role" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "plimsoll.metadata" (dict "root" .) }}
rules:
  # A new replica copies history from a running one, which listens on loopback only.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # Where no scheduler's Lease says who leads, Plimsoll takes its own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-leader]
    verbs: [get, update]
  {{- if eq .Values.mode "scheduler" }}
  # The stock role may create this Lease, but renew only the default scheduler's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
---
{{ include "plimsoll.binding" (dict "root" . "kind" "Role" "role" $name) }}
{{- if eq .Values.mode "scheduler" }}
{{- /* The stock roles follow what kube-scheduler needs in each release; a copy would fall behind. */}}
---
{{ include "plimsoll.binding" (dict "root" . "kind" "ClusterRole" "role" "system:kube-scheduler" "suffix" "scheduler") }}
---
{{ include "plimsoll.binding" (dict "root" . "kind" "ClusterRole" "role" "system:volume-scheduler" "suffix" "volumes") }}
{{- end }}
