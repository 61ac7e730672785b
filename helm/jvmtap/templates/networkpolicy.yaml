{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if not $.Values.daemonSet.enabled }}
{{- fail "networkPolicy is for the DaemonSet's pods, so set daemonSet.enabled too. A sidecar's port is under the policies of its own pod." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "jvmtap.metadata" (list $ "-node" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "jvmtap.nodeSelector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: jvmtap-node}]
      from: {{ toJson (.metricsFrom | default list) }}
    {{- if ($.Values.daemonSet.relay).enabled }}
    - ports: [{port: otlp-http}, {port: otlp-grpc}]
      from: {{ toJson (.relayFrom | default list) }}
    {{- end }}
{{- end }}
{{- end }}
