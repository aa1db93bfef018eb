{{- /*
Helm never upgrades what is in a chart's crds/ folder, so these are templates. They are read as files
because their descriptions hold double braces, and their resource policy makes them outlive an uninstall.
*/ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
