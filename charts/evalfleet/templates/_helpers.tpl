{{- define "evalfleet.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "evalfleet.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end -}}

{{- define "evalfleet.labels" -}}
{{ include "evalfleet.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes (list $ labels). Those given win over the chart's, and `--set` makes numbers of some. */}}
{{- define "evalfleet.labelsWith" -}}
{{- $labels := include "evalfleet.labels" (index . 0) | fromYaml -}}
{{- range $name, $value := index . 1 -}}
{{- $_ := set $labels $name (toString $value) -}}
{{- end -}}
{{ toYaml $labels }}
{{- end -}}

{{/* Takes (list $ image). A values file's all-digit tag arrives as a float, which would print as 2.0261201e+07. */}}
{{- define "evalfleet.image" -}}
{{- $image := index . 1 -}}
{{- $tag := $image.tag | default (index . 0).Chart.AppVersion -}}
{{ $image.repository }}:{{ kindIs "float64" $tag | ternary (toJson $tag) (toString $tag) }}
{{- end -}}
