# The limits outside the heap.
rule_files: [../../deploy/prometheus/rules.yaml]
tests:
  - name: a container fires while it grows near its limit, or sits at it, until it has room
    interval: 1m
    input_series:
      # It passes 90% at minute 21, stops at 94%, and shrinks at minute 50.
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="leak", pid="1", instance="h"}', values: 800+5x28 940x20 500x10}
      - {series: 'jvm_container_memory_limit_bytes{jvm="leak", pid="1", instance="h"}', values: 1000x60}
      # Only the working set is kept, and one scrape fails.
      - {series: 'jvm_container_memory_working_set_bytes{jvm="full", pid="1", instance="h"}', values: 970x39 stale 970x19}
      - {series: 'jvm_container_memory_limit_bytes{jvm="full", pid="1", instance="h"}', values: 1000x39 stale 1000x19}
    alert_rule_test:
      - {eval_time: 1m, alertname: JvmContainerMemoryNearLimit, exp_alerts: []}
      - eval_time: 24m
        alertname: JvmContainerMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: critical, jvm: leak, pid: 1, instance: h}
            exp_annotations:
              summary: A JVM's container is near its memory limit.
              description: The container of leak (pid 1) on h uses 92% of its memory limit.
              runbook_url: docs/runbook.md#jvmcontainermemorynearlimit
          - exp_labels: {severity: critical, jvm: full, pid: 1, instance: h}
            exp_annotations:
              summary: A JVM's container is near its memory limit.
              description: The container of full (pid 1) on h uses 97% of its memory limit.
              runbook_url: docs/runbook.md#jvmcontainermemorynearlimit
    promql_expr_test:
      - eval_time: 60m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmContainerMemoryNearLimit", alertstate="firing"}[60m]))
        exp_samples:
          - {labels: '{jvm="leak"}', value: 32}
          - {labels: '{jvm="full"}', value: 59}

  - name: a healthy container sets off nothing
    interval: 1m
    input_series:
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="page-cache", pid="1", instance="h"}', values: 500x60}
      - {series: 'jvm_container_memory_working_set_bytes{jvm="page-cache", pid="1", instance="h"}', values: 700+10x29 995x30}
      - {series: 'jvm_container_memory_limit_bytes{jvm="page-cache", pid="1", instance="h"}', values: 1000x60}
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="pre-touched", pid="1", instance="h"}', values: 300 930x59}
      - {series: 'jvm_container_memory_limit_bytes{jvm="pre-touched", pid="1", instance="h"}', values: 1000x60}
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="warm-up", pid="1", instance="h"}', values: 500+105x4 920x55}
      - {series: 'jvm_container_memory_limit_bytes{jvm="warm-up", pid="1", instance="h"}', values: 1000x60}
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="jitter", pid="1", instance="h"}', values: 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924 920 926 931 924}
      - {series: 'jvm_container_memory_limit_bytes{jvm="jitter", pid="1", instance="h"}', values: 1000x60}
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="spike", pid="1", instance="h"}', values: 800x29 980 800x29}
      - {series: 'jvm_container_memory_limit_bytes{jvm="spike", pid="1", instance="h"}', values: 1000x60}
      - {series: 'jvm_container_memory_unreclaimable_bytes{jvm="no-limit", pid="1", instance="h"}', values: 800+50x60}
    promql_expr_test:
      - {eval_time: 59m, expr: 'count(jvm:container_memory:ratio)', exp_samples: [{value: 5}]}
      - {eval_time: 59m, expr: 'count_over_time(ALERTS{alertstate="firing"}[59m])', exp_samples: []}

  - name: direct buffers fire before their limit, until they are freed
    interval: 1m
    input_series:
      # They pass 90% at minute 41, meet the limit at 60, and are freed at 100.
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="leak", pid="1", instance="h", pool="direct"}', values: 700+5x59 1000x39 100x20}
      - {series: 'jvm_direct_memory_max_bytes{jvm="leak", pid="1", instance="h"}', values: 1000x120}
    alert_rule_test:
      - {eval_time: 42m, alertname: JvmDirectMemoryNearLimit, exp_alerts: []}
      - eval_time: 44m
        alertname: JvmDirectMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, jvm: leak, pid: 1, instance: h}
            exp_annotations:
              summary: A JVM's direct buffers are near their limit.
              description: The direct buffers of leak (pid 1) on h take 92% of their limit.
              runbook_url: docs/runbook.md#jvmdirectmemorynearlimit
    promql_expr_test:
      - eval_time: 120m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmDirectMemoryNearLimit", alertstate="firing"}[120m]))
        exp_samples:
          - {labels: '{jvm="leak"}', value: 62}

  - name: buffers that were garbage before fire once they outlast the JVM's System.gc(), and a restart of jvmtap is none
    interval: 1m
    input_series:
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="leak", pid="1", instance="h", pool="direct"}', values: 990 100x39 980x79}
      - {series: 'jvm_direct_memory_max_bytes{jvm="leak", pid="1", instance="h"}', values: 1000x120}
      - {series: 'jvm_gc_causes_total{jvm="leak", pid="1", instance="h", cause="System.gc()"}', values: 1x59 2x60}
      - {series: 'jvmtap_watch_start_time_seconds{jvm="leak", pid="1", instance="h"}', values: 100x120}
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="restart", pid="1", instance="h", pool="direct"}', values: 990 100x39 980x79}
      - {series: 'jvm_direct_memory_max_bytes{jvm="restart", pid="1", instance="h"}', values: 1000x120}
      - {series: 'jvm_gc_causes_total{jvm="restart", pid="1", instance="h", cause="System.gc()"}', values: 1x59 2x60}
      - {series: 'jvmtap_watch_start_time_seconds{jvm="restart", pid="1", instance="h"}', values: 100x59 200x60}
    alert_rule_test:
      - {eval_time: 61m, alertname: JvmDirectMemoryNearLimit, exp_alerts: []}
    promql_expr_test:
      - eval_time: 120m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmDirectMemoryNearLimit", alertstate="firing"}[120m]))
        exp_samples:
          - {labels: '{jvm="leak"}', value: 59}

  - name: healthy direct buffers set off nothing
    interval: 1m
    input_series:
      # Garbage up to the limit, where the JVM collects it: a quick tooth, then slow ones.
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="garbage", pid="1", instance="h", pool="direct"}', values: 100+59x15 100+18x49 100+18x49 100x4}
      - {series: 'jvm_direct_memory_max_bytes{jvm="garbage", pid="1", instance="h"}', values: 1000x120}
      - {series: 'jvm_gc_causes_total{jvm="garbage", pid="1", instance="h", cause="System.gc()"}', values: 0x15 1x49 2x49 3x4}
      # A pool that fills and levels off, in an application that calls System.gc().
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="pool", pid="1", instance="h", pool="direct"}', values: 0+230x4 920x115}
      - {series: 'jvm_direct_memory_max_bytes{jvm="pool", pid="1", instance="h"}', values: 1000x120}
      - {series: 'jvm_gc_causes_total{jvm="pool", pid="1", instance="h", cause="System.gc()"}', values: 0+1x120}
      # Mapped files have no limit.
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="mapped", pid="1", instance="h", pool="direct"}', values: 10x120}
      - {series: 'jvm_direct_memory_max_bytes{jvm="mapped", pid="1", instance="h"}', values: 1000x120}
      - {series: 'jvm_buffer_pool_capacity_bytes{jvm="mapped", pid="1", instance="h", pool="mapped"}', values: 900+50x120}
    promql_expr_test:
      - {eval_time: 120m, expr: 'count(jvm:direct_memory:ratio)', exp_samples: [{value: 3}]}
      - {eval_time: 120m, expr: 'count_over_time(ALERTS{alertstate="firing"}[120m])', exp_samples: []}
