# The image that you built and pushed, with its tag or digest. The DaemonSet and the demo need it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Scrapes every container port named "jvmtap" (the sidecars), and the DaemonSet. Needs the Prometheus Operator.
podMonitor:
  enabled: true
  # What your Prometheus selects on; kube-prometheus-stack wants `release: <its release name>`.
  labels: {}
  interval: 30s
  # Where to look for sidecars. Empty means every namespace.
  namespaces: []
  # A label selector that narrows the pods further.
  selector: {}
  # Further fields of each endpoint, such as metricRelabelings.
  endpoint: {}

# The alerts and recording rules. Needs the Prometheus Operator.
prometheusRule:
  enabled: true
  # What your Prometheus selects on, as for podMonitor.
  labels: {}

# One ConfigMap for each dashboard, for Grafana's dashboard sidecar to load.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
  annotations: {}

# A passive jvmtap on each node, for all its JVMs, with no change to their pods.
# It needs the host's pid namespace, so the release's namespace must allow Pod Security "privileged".
daemonSet:
  enabled: false
  # jvmtap's settings, by their keys in a settings file: {match: kafka, top_threads: 5}.
  settings: {}
  # Further variables, such as OTEL_EXPORTER_OTLP_HEADERS from a Secret.
  env: []
  # Volumes for settings that name a file.
  volumes: []
  volumeMounts: []
  # docs/kubernetes.md has the measurements.
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# A sample JVM with a visible GC cost, and a sidecar that watches it.
demo:
  enabled: false
  # For both containers. The image has no passwd entry for it, as is common in pods.
  uid: 10001
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: 500m, memory: 256Mi}
