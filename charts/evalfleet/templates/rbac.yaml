apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "evalfleet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evalfleet.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "evalfleet.name" . }}
  labels:
    {{- include "evalfleet.labels" . | nindent 4 }}
rules:
  - apiGroups: [evalfleet.dev]
    resources: [evalruns]
    verbs: [get, list, watch]
  - apiGroups: [evalfleet.dev]
    resources: [evaltasks]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [evalfleet.dev]
    resources: [evalruns/status, evaltasks/status]
    verbs: [update, patch]
  # Some clusters ask for this before an owner reference may set blockOwnerDeletion.
  - apiGroups: [evalfleet.dev]
    resources: [evalruns/finalizers, evaltasks/finalizers]
    verbs: [update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # A task reports its progress in its log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A bridge is there for as long as it renews its Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  # Only its events say why a Job gets no pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "evalfleet.name" . }}
  labels:
    {{- include "evalfleet.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "evalfleet.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "evalfleet.name" . }}
    namespace: {{ .Release.Namespace | quote }}
