{{- /* Templates, because helm never upgrades a chart's crds folder. Each is marked to survive an uninstall. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
