{{/*
One entry of a pod's container list, from this chart's values. The pod needs shareProcessNamespace.
It has no probes, and runs under keep-alive, because a sidecar counts toward its pod's readiness.
*/}}
{{- define "jvmtap.sidecar" -}}
{{- if .enabled -}}
- name: jvmtap
  image: {{ include "jvmtap.image" . }}
  imagePullPolicy: {{ .imagePullPolicy }}
  {{- if .native }}
  restartPolicy: Always
  {{- end }}
  args: [keep-alive]
  ports:
    - {name: jvmtap, containerPort: {{ .port }}}
  env:
    - {name: JVMTAP_LISTEN, value: "0.0.0.0:{{ .port }}"}
    {{- $attributes := list }}
    {{- range $name, $field := dict "namespace.name" "metadata.namespace" "pod.name" "metadata.name" "pod.uid" "metadata.uid" "node.name" "spec.nodeName" }}
    {{- $variable := printf "K8S_%s" ($name | upper | replace "." "_") }}
    {{- $attributes = append $attributes (printf "k8s.%s=$(%s)" $name $variable) }}
    - {name: {{ $variable }}, valueFrom: {fieldRef: {fieldPath: {{ $field }}}}}
    {{- end }}
    {{- range $key, $value := .resourceAttributes }}
    {{- $attributes = append $attributes (printf "%s=%s" $key ($value | urlquery | replace "+" "%20")) }}
    {{- end }}
    - name: OTEL_RESOURCE_ATTRIBUTES
      value: {{ join "," $attributes | quote }}
    {{- with include "jvmtap.env" . | trim }}
    {{- . | nindent 4 }}
    {{- end }}
  {{- with .volumeMounts }}
  volumeMounts: {{- toYaml . | nindent 4 }}
  {{- end }}
  resources: {{- toYaml .resources | nindent 4 }}
  securityContext: {{- toYaml .securityContext | nindent 4 }}
{{- end }}
{{- end }}

{{- define "jvmtap.image" -}}
{{ required "No jvmtap image is published. Build one (docker build -t REGISTRY/jvmtap:TAG .), push it, and set the value `image` to its name." .image | quote }}
{{- end }}

{{/* The entries of a container's env for .settings and .env. toJson keeps large numbers out of exponent form. */}}
{{- define "jvmtap.env" -}}
{{- range $key, $value := .settings }}
- {name: JVMTAP_{{ upper $key }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
{{- end }}
{{- with .env }}
{{ toYaml . }}
{{- end }}
{{- end }}
