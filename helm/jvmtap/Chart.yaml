apiVersion: v2
name: jvmtap
description: Scraping, alerts and dashboards for what garbage collection costs your JVMs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [jvm, gc, prometheus, opentelemetry]
dependencies:
  - name: jvmtap-sidecar
    version: 0.1.0
    alias: sidecar
