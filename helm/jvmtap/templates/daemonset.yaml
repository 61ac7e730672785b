{{- with .Values.daemonSet }}
{{- if .enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "jvmtap.metadata" (list $ "-node" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "jvmtap.selector" $ | nindent 6 }}
      app.kubernetes.io/component: node
  template:
    metadata:
      labels:
        {{- include "jvmtap.selector" $ | nindent 8 }}
        app.kubernetes.io/component: node
      annotations: {{ toJson .podAnnotations }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      priorityClassName: {{ quote .priorityClassName }}
      containers:
        - name: jvmtap
          image: {{ include "jvmtap.image" $.Values }}
          imagePullPolicy: {{ $.Values.imagePullPolicy }}
          args: [--mode=passive, --pod-labels-from=/var/log/containers]
          ports:
            - {name: jvmtap-node, containerPort: 9414}
          env:
            - {name: K8S_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: k8s.node.name=$(K8S_NODE_NAME)}
            {{- with include "jvmtap.env" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
          readinessProbe:
            tcpSocket: {port: jvmtap-node}
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            # Only root keeps added capabilities. These two open other users' counters, memory and cgroup files.
            runAsUser: 0
            runAsGroup: 0
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: log-links, mountPath: /var/log/containers, readOnly: true}
            {{- with .volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: log-links
          hostPath: {path: /var/log/containers, type: Directory}
        {{- with .volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
