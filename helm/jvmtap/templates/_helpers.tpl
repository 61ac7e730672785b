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

{{- define "jvmtap.nodeSelector" -}}
{{ include "jvmtap.selector" . }}
app.kubernetes.io/component: node
{{- end }}

{{/* The library chart's values, with this chart's image unless they name another. */}}
{{- define "jvmtap.sidecarValues" -}}
{{- $image := pick .Values "image" "imagePullPolicy" }}
{{- mergeOverwrite (deepCopy .Values.sidecar) (.Values.sidecar.image | empty | ternary $image dict) | toYaml }}
{{- end }}

{{/* "true" if .settings or .env may name a collector, and else "false". */}}
{{- define "jvmtap.hasCollector" -}}
{{ or (not (empty (or .settings.otlp_endpoint .settings.config))) (regexMatch "OTLP_\\w*ENDPOINT" (toJson .env)) }}
{{- end }}

{{/* A value as a CEL literal. CEL wants one type for all that is in a list or a map, so each is made dynamic. */}}
{{- define "jvmtap.cel" -}}
{{- $parts := list }}
{{- if kindIs "map" . }}
{{- range $key, $value := . }}{{ $parts = append $parts (printf "%s: dyn(%s)" (toJson $key) (include "jvmtap.cel" $value)) }}{{ end }}
{{- join ", " $parts | printf "{%s}" }}
{{- else if kindIs "slice" . }}
{{- range . }}{{ $parts = append $parts (printf "dyn(%s)" (include "jvmtap.cel" .)) }}{{ end }}
{{- join ", " $parts | printf "[%s]" }}
{{- else }}
{{- toJson . }}
{{- end }}
{{- end }}
