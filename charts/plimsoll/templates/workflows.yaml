{{- /* The right to create Jobs and the policies that guard it are installed together, or not at all. */}}
{{- if dig "workflows" "enabled" true .Values.config }}
{{- $name := printf "%s-workflows" (include "plimsoll.name" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "plimsoll.metadata" (dict "root" . "suffix" "workflows" "clusterScoped" true) }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [edgesuppliers, workflows]
    verbs: [list, watch]
  - apiGroups: [plimsoll.dev]
    resources: [edgesuppliers/status, workflows/status]
    verbs: [update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
{{ include "plimsoll.binding" (dict "root" . "kind" "ClusterRole" "role" $name "suffix" "workflows") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "plimsoll.metadata" (dict "root" . "suffix" "workflow-editor" "clusterScoped" true "labels" (dict "rbac.authorization.k8s.io/aggregate-to-edit" "true")) }}
rules:
  - apiGroups: [plimsoll.dev]
    resources: [workflows]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "plimsoll.metadata" (dict "root" . "suffix" "authors" "clusterScoped" true) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [plimsoll.dev], apiVersions: ["*"], resources: [workflows], operations: [CREATE, UPDATE]}
  validations:
    - expression: >-
        (oldObject != null && object.spec == oldObject.spec) ||
        authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      message: a Workflow runs as Jobs, so its author must be allowed to create Jobs in its namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "plimsoll.metadata" (dict "root" . "suffix" "jobs" "clusterScoped" true) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: ["*"], resources: [jobs], operations: [CREATE, DELETE]}
  matchConditions:
    - name: by-plimsoll
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "plimsoll.name" . }}'
  variables:
    - {name: job, expression: "object == null ? oldObject : object"}
    - {name: pod, expression: variables.job.spec.template.spec}
  validations:
    - expression: variables.job.metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'Workflow')
      message: Plimsoll may touch only the Jobs of Workflows
    - expression: >-
        variables.pod.?automountServiceAccountToken.orValue(true) == false &&
        !has(variables.pod.serviceAccountName) || object == null
      message: the Job of a Workflow gets no service account
{{- range list "authors" "jobs" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "plimsoll.metadata" (dict "root" $ "suffix" . "clusterScoped" true) }}
spec:
  policyName: {{ include "plimsoll.name" $ }}-{{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
