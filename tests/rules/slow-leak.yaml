# A file of its own, because evaluating so many hours every minute is slow.
rule_files: [../../deploy/prometheus/rules.yaml]
evaluation_interval: 5m
tests:
  - name: a leak of a third of a point an hour fires
    interval: 5m
    input_series:
      - {series: 'jvm_heap_live_bytes{jvm="slow", pid="1", instance="h"}', values: 2740+1x200}
      - {series: 'jvm_memory_max_bytes{jvm="slow", pid="1", instance="h", area="heap"}', values: 3600x200}
    alert_rule_test:
      - {eval_time: 12h, alertname: JvmLiveDataRising, exp_alerts: []}
    promql_expr_test:
      - eval_time: 16h
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmLiveDataRising", alertstate="firing"}[9m30s]))
        exp_samples:
          - {labels: '{jvm="slow"}', value: 2}
