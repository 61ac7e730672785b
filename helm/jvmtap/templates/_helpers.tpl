{{/* Short enough to take a suffix. */}}
{{- define "jvmtap.fullname" -}}
{{ contains "jvmtap" .Release.Name | ternary .Release.Name (printf "%s-jvmtap" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "jvmtap.selector" -}}
app.kubernetes.io/name: jvmtap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context, a suffix for the name, and further labels. */}}
{{- define "jvmtap.metadata" -}}
{{- $root := index . 0 -}}
{{- $labels := include "jvmtap.selector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
name: {{ include "jvmtap.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- mergeOverwrite $labels (index . 2) | toYaml | nindent 2 }}
{{- end }}
