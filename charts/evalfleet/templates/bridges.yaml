{{- range $bridge := .Values.bridges }}
{{- $name := printf "%s-bridge-%s" (include "evalfleet.name" $) $bridge.name }}
{{- $labels := include "evalfleet.labels" $ | replace "component: operator" "component: bridge" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
---
# A bridge runs outside the cluster, where nothing renews a token.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name | quote }}
{{- range $namespace := $bridge.namespaces }}
---
{{ include "evalfleet.role" (list $ $name $namespace) | replace "component: operator" "component: bridge" }}
rules:
  - apiGroups: [evalfleet.dev]
    resources: [evalruns]
    verbs: [list, watch]
  # It patches a task only to take its finalizer off.
  - apiGroups: [evalfleet.dev]
    resources: [evaltasks]
    verbs: [get, list, watch, patch]
  - apiGroups: [evalfleet.dev]
    resources: [evaltasks/status]
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ printf "evalfleet-bridge-%s" $bridge.name | quote }}]
    verbs: [get, update]
---
{{ include "evalfleet.binding" (list $ $name $namespace $name) | replace "component: operator" "component: bridge" }}
{{- end }}
{{- end }}
