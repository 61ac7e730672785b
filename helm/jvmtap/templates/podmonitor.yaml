{{- with .Values.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "jvmtap.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  namespaceSelector:
    {{- if .namespaces }}
    matchNames: {{ toJson .namespaces }}
    {{- else }}
    any: true
    {{- end }}
  selector: {{ toJson .selector }}
  {{- with .sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  {{- with .podTargetLabels }}
  podTargetLabels: {{ toJson . }}
  {{- end }}
  podMetricsEndpoints:
    - {{ mergeOverwrite (dict "port" "jvmtap" "interval" .interval) (omit .endpoint "relabelings") | toYaml | indent 6 | trim }}
      relabelings:
        # It would name the sidecar, and the series are about another container.
        - {action: labeldrop, regex: container}
        {{- with .endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $.Values.daemonSet.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "jvmtap.metadata" (list $ "-node" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "jvmtap.nodeSelector" $ | nindent 6 }}
  {{- with .sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  podMetricsEndpoints:
    - port: jvmtap-node
      honorLabels: true
      {{- mergeOverwrite (dict "interval" .interval) (omit .endpoint "port" "honorLabels" "relabelings") | toYaml | nindent 6 }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # Or a JVM outside any pod would be shown as in the DaemonSet's.
        - {action: labeldrop, regex: namespace|pod|container}
        {{- with .endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
