# Made from sidecar.yaml by scripts/generate.
apiVersion: v1
kind: Pod
metadata:
  name: any
spec:
  shareProcessNamespace: true
  initContainers:
    - name: jvmtap
      image: jvmtap:0.1.0  # the image that you built and pushed
      restartPolicy: Always
      args: [keep-alive]
      ports:
        - {name: jvmtap, containerPort: 9414}
      env:
        - {name: K8S_NAMESPACE_NAME, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: K8S_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - name: OTEL_RESOURCE_ATTRIBUTES
          value: k8s.namespace.name=$(K8S_NAMESPACE_NAME),k8s.pod.name=$(K8S_POD_NAME)
      resources:
        requests: {cpu: 20m, memory: 96Mi}
        limits: {memory: 256Mi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
