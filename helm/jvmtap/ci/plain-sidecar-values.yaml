image: jvmtap:test
demo: {enabled: true, uid: 1000680000}
sidecar:
  native: false
  port: 9500
  settings: {otlp_endpoint: "http://collector:4318", relay_http: 4318, match: 'shop\.jar|"x", y'}
  resourceAttributes: {team: "a, b"}
  env:
    - {name: OTEL_EXPORTER_OTLP_HEADERS, valueFrom: {secretKeyRef: {name: otlp, key: headers}}}
  volumeMounts:
    - {name: tmp, mountPath: /files, readOnly: true}
