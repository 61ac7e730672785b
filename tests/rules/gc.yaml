# promtool test rules tests/rules/*.yaml
# Samples are a minute apart, so a counter that adds 60 a step is one core.
rule_files: [../../deploy/prometheus/rules.yaml]
tests:
  - name: a high share fires, with or without pod labels
    interval: 1m
    input_series:
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="7", instance="h"}', values: 0+24x30}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="7", instance="h"}', values: 0+60x30}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="7", namespace="n", pod="p", container="c"}', values: 0+18x30}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="7", namespace="n", pod="p", container="c"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: JvmGcCpuShareHigh, exp_alerts: []}
      - eval_time: 20m
        alertname: JvmGcCpuShareHigh
        exp_alerts:
          - &share_high
            exp_labels: {severity: warning, jvm: a, pid: 7, instance: h}
            exp_annotations:
              summary: GC takes a large share of a JVM's CPU.
              description: a (pid 7) on h spends 40% of its CPU on GC.
              runbook_url: docs/runbook.md#jvmgccpusharehigh
          - exp_labels: {severity: warning, jvm: a, pid: 7, namespace: "n", pod: p, container: c}
            exp_annotations:
              summary: GC takes a large share of a JVM's CPU.
              description: a (pid 7) in n/p spends 30% of its CPU on GC.
              runbook_url: docs/runbook.md#jvmgccpusharehigh

  - name: healthy, idle and stopped JVMs are silent, and other exporters are not recorded
    interval: 1m
    input_series:
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="healthy", pid="1"}', values: 0+6x30}
      - {series: 'process_cpu_seconds_total{jvm="healthy", pid="1"}', values: 0+60x30}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="idle", pid="2"}', values: 0+0.5x30}
      - {series: 'process_cpu_seconds_total{jvm="idle", pid="2"}', values: 0+0.6x30}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="stopped", pid="3"}', values: 50+0x30}
      - {series: 'process_cpu_seconds_total{jvm="stopped", pid="3"}', values: 60+0x30}
      - {series: 'process_cpu_seconds_total{job="node"}', values: 0+60x30}
      - {series: 'process_cpu_seconds_total{job="relabelled", jvm="healthy", pid="1"}', values: 0+6x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: JvmGcCpuShareHigh, exp_alerts: []}
    promql_expr_test:
      - {eval_time: 25m, expr: 'count(jvm:cpu_cores:rate)', exp_samples: [{value: 3}]}
      - {eval_time: 25m, expr: 'jvm:gc_cpu_share:ratio{jvm="stopped"}', exp_samples: []}

  - name: the share of a warm-up is not even pending, during it or just after
    interval: 1m
    input_series:
      - {series: 'jvm_warming_up{jvm="a", pid="7"}', values: 1+0x4 0+0x25}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="7"}', values: 0+54x5 273+3x24}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="7"}', values: 0+60x30}
    promql_expr_test:
      - {eval_time: 7m, expr: 'count(jvm:gc_cpu_share:ratio > 0.25)', exp_samples: [{value: 1}]}
      - {eval_time: 30m, expr: 'count_over_time(ALERTS[30m])', exp_samples: []}

  - name: a share that stays high after warm-up fires
    interval: 1m
    input_series:
      - {series: 'jvm_warming_up{jvm="a", pid="7", instance="h"}', values: 1+0x4 0+0x25}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="7", instance="h"}', values: 0+24x30}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="7", instance="h"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 18m, alertname: JvmGcCpuShareHigh, exp_alerts: []}
      - eval_time: 21m
        alertname: JvmGcCpuShareHigh
        exp_alerts:
          - *share_high

  - name: a spiral needs both a full heap and a share that rises or has no room to
    interval: 1m
    input_series:
      # From 10% to 40%, with a full heap.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="rising", pid="1", instance="h"}', values: 0+6x20 144+24x19}
      - {series: 'process_cpu_seconds_total{jvm="rising", pid="1", instance="h"}', values: 0+60x40}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="rising", pid="1", instance="h", pool="G1 Old Gen"}', values: 90+0x40}
      - {series: 'jvm_memory_pool_max_bytes{jvm="rising", pid="1", instance="h", pool="G1 Old Gen"}', values: 100+0x40}
      # At 90% all along, with a full heap.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="stuck", pid="2", instance="h"}', values: 0+54x40}
      - {series: 'process_cpu_seconds_total{jvm="stuck", pid="2", instance="h"}', values: 0+60x40}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="stuck", pid="2", instance="h", pool="Tenured Gen"}', values: 99+0x40}
      - {series: 'jvm_memory_pool_max_bytes{jvm="stuck", pid="2", instance="h", pool="Tenured Gen"}', values: 100+0x40}
      # At 30% all along, with a full heap.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="level", pid="3"}', values: 0+18x40}
      - {series: 'process_cpu_seconds_total{jvm="level", pid="3"}', values: 0+60x40}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="level", pid="3", pool="ZHeap"}', values: 90+0x40}
      - {series: 'jvm_memory_pool_max_bytes{jvm="level", pid="3", pool="ZHeap"}', values: 100+0x40}
      # From 10% to 40%, and only a survivor space is full.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="roomy", pid="4"}', values: 0+6x20 144+24x19}
      - {series: 'process_cpu_seconds_total{jvm="roomy", pid="4"}', values: 0+60x40}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="roomy", pid="4", pool="PS Old Gen"}', values: 40+0x40}
      - {series: 'jvm_memory_pool_max_bytes{jvm="roomy", pid="4", pool="PS Old Gen"}', values: 100+0x40}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="roomy", pid="4", pool="PS Survivor Space"}', values: 10+0x40}
      - {series: 'jvm_memory_pool_max_bytes{jvm="roomy", pid="4", pool="PS Survivor Space"}', values: 10+0x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: JvmGcSpiral, exp_alerts: []}
      - eval_time: 35m
        alertname: JvmGcSpiral
        exp_alerts:
          - exp_labels: {severity: critical, jvm: rising, pid: 1, instance: h}
            exp_annotations:
              summary: GC takes ever more of a JVM's CPU and frees little.
              description: rising (pid 1) on h spends 40% of its CPU on GC, and its heap stays full.
              runbook_url: docs/runbook.md#jvmgcspiral
          - exp_labels: {severity: critical, jvm: stuck, pid: 2, instance: h}
            exp_annotations:
              summary: GC takes ever more of a JVM's CPU and frees little.
              description: stuck (pid 2) on h spends 90% of its CPU on GC, and its heap stays full.
              runbook_url: docs/runbook.md#jvmgcspiral

  - name: throttling fires only together with GC, and while it lasts
    interval: 1m
    input_series:
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="both", pid="1", instance="h"}', values: 0+12x30}
      - {series: 'process_cpu_seconds_total{jvm="both", pid="1", instance="h"}', values: 0+60x30}
      - {series: 'jvm_cpu_throttled_seconds_total{jvm="both", pid="1", instance="h"}', values: 0+30x20 600+0x9}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="little-gc", pid="2"}', values: 0+1x30}
      - {series: 'process_cpu_seconds_total{jvm="little-gc", pid="2"}', values: 0+60x30}
      - {series: 'jvm_cpu_throttled_seconds_total{jvm="little-gc", pid="2"}', values: 0+30x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: JvmGcThrottled
        exp_alerts:
          - exp_labels: {severity: warning, jvm: both, pid: 1, instance: h}
            exp_annotations:
              summary: A JVM is throttled while GC uses up its CPU limit.
              description: both (pid 1) on h is throttled, and spends 20% of its CPU on GC.
              runbook_url: docs/runbook.md#jvmgcthrottled
      - {eval_time: 28m, alertname: JvmGcThrottled, exp_alerts: []}
