apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  shareProcessNamespace: true
  securityContext: {runAsUser: 10001, runAsGroup: 10001, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  initContainers:
    {{- include "jvmtap.sidecar" .Values.jvmtap | nindent 4 }}
  containers:
    - name: app
      image: shop
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
