# Adds the sidecar to each Deployment that has the label jvmtap=enabled. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target: {kind: Deployment, labelSelector: jvmtap=enabled}
