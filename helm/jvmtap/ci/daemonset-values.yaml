image: jvmtap:test
imagePullSecrets: [{name: registry}]
podMonitor:
  labels: {release: monitoring}
  namespaces: [shop]
  selector: {matchLabels: {team: a}}
  endpoint:
    scrapeTimeout: 5s
    relabelings: [{action: replace, targetLabel: cluster, replacement: eu}]
prometheusRule:
  labels: {release: monitoring}
dashboards:
  annotations: {grafana_folder: JVM}
daemonSet:
  enabled: true
  settings: {top_threads: 5, otlp_ca_file: /tls/ca.crt}
  env: [{name: OTEL_METRICS_EXPORTER, value: none}]
  volumes: [{name: tls, secret: {secretName: collector}}]
  volumeMounts: [{name: tls, mountPath: /tls}]
  tolerations: [{operator: Exists}]
  podAnnotations: {team: platform}
