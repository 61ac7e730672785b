{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $suffix := base $path | trimPrefix "jvmtap" | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jvmtap.metadata" (list $ $suffix $.Values.dashboards.labels) | nindent 2 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ base $path }}: | {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
