# A sample JVM, jvmtap beside it, and Grafana at http://localhost:3000. Start it with: docker compose up --build
name: jvmtap

x-jvmtap-image: &jvmtap-image
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # jvmtap needs the JVM's uid and gid.
  user: "65534:65534"

services:
  app:
    <<: *jvmtap-image
    entrypoint: [/opt/jvmtap/java/bin/java, -XX:+UseG1GC, -Xmx128m, -cp, /opt/jvmtap/demo, jvmtap.Demo]
    stdin_open: true  # the sample runs until its input closes
    tmpfs: ["/tmp:mode=1777"]
    cpus: 0.5
    # jvmtap's port: it has no network of its own.
    ports: ["127.0.0.1:9414:9414"]

  jvmtap:
    <<: *jvmtap-image
    pid: service:app
    network_mode: service:app
    restart: unless-stopped
    environment:
      JVMTAP_OTLP_ENDPOINT: http://collector:4318
      JVMTAP_RELAY_HTTP: "4318"

  collector:
    image: otel/opentelemetry-collector:0.111.0
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/jvmtap/dashboards/jvmtap-fleet.json
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/jvmtap.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/jvmtap.yaml:ro
      - ../../grafana/jvmtap-fleet.json:/etc/jvmtap/dashboards/jvmtap-fleet.json:ro
      - ../../grafana/jvmtap-jvm.json:/etc/jvmtap/dashboards/jvmtap-jvm.json:ro
