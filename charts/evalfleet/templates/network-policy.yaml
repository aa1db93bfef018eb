{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "evalfleet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evalfleet.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalfleet.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: health}]
    {{- if .Values.metrics.enabled }}
    - ports: [{port: metrics}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  egress:
    - ports:
        {{- range $policy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
      {{- with $policy.apiServerTo }}
      to: {{ toJson . }}
      {{- end }}
    # Some clusters give pods the API server's name in place of its address.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- $limitsEgress := kindIs "slice" $policy.tasks.egress }}
{{- $namespaces := $policy.tasks.namespaces | default .Values.watchNamespaces }}
{{- if and $limitsEgress (not $namespaces) }}
{{- fail "networkPolicy.tasks.egress needs networkPolicy.tasks.namespaces or watchNamespaces" }}
{{- end }}
{{- range $namespace := $namespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "evalfleet.name" $ }}-tasks
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "evalfleet.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: evalfleet
  {{- if $limitsEgress }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson $policy.tasks.egress }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
