global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: jvmtap
    static_configs:
      - targets: ["app:9414"]
