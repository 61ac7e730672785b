apiVersion: v2
name: shop
description: Stands for a user's chart that takes the sidecar as a dependency
version: 1.0.0
dependencies:
  - name: jvmtap-sidecar
    alias: jvmtap
    version: 0.1.0
    repository: file://../../../helm/jvmtap/charts/jvmtap-sidecar
