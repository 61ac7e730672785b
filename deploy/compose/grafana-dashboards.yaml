apiVersion: 1
providers:
  - name: jvmtap
    type: file
    options: {path: /etc/jvmtap/dashboards}
