# Adds the sidecar to each workload that has the label jvmtap=enabled. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target: {kind: Deployment|StatefulSet|DaemonSet|ReplicaSet|ReplicationController|Job, labelSelector: jvmtap=enabled}
  - path: cronjob.yaml
    target: {kind: CronJob, labelSelector: jvmtap=enabled}
  - path: pod.yaml
    target: {kind: Pod, labelSelector: jvmtap=enabled}
