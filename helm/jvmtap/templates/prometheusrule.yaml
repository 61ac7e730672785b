{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "jvmtap.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- tpl (.Files.Get "files/rules.yaml") . | trim | nindent 2 }}
{{- end }}
