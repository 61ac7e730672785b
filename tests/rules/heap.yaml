# JvmGcSpiral and JvmLiveDataRising.
rule_files: [../../deploy/prometheus/rules.yaml]
tests:
  - name: a spiral fires on whichever heap figure there is
    interval: 1m
    input_series:
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="live", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="live", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="live", pid="1", instance="h"}', values: 95x60}
      - {series: 'jvm_memory_max_bytes{jvm="live", pid="1", instance="h", area="heap"}', values: 100x60}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="used", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="used", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_memory_used_bytes{jvm="used", pid="1", instance="h", area="heap"}', values: 95x60}
      - {series: 'jvm_memory_max_bytes{jvm="used", pid="1", instance="h", area="heap"}', values: 100x60}
      # G1 has found nothing worth freeing since early on.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="g1", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="g1", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="g1", pid="1", instance="h"}', values: 20x60}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="g1", pid="1", instance="h", pool="G1 Old Gen"}', values: 20x60}
      - {series: 'jvm_memory_pool_used_bytes{jvm="g1", pid="1", instance="h", pool="G1 Old Gen"}', values: 95x60}
      - {series: 'jvm_memory_pool_max_bytes{jvm="g1", pid="1", instance="h", pool="G1 Old Gen"}', values: 100x60}
      # The old generation is full at two thirds of the heap.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="parallel", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="parallel", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="parallel", pid="1", instance="h"}', values: 66x60}
      - {series: 'jvm_memory_max_bytes{jvm="parallel", pid="1", instance="h", area="heap"}', values: 100x60}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="parallel", pid="1", instance="h", pool="PS Old Gen"}', values: 66x60}
      - {series: 'jvm_memory_pool_max_bytes{jvm="parallel", pid="1", instance="h", pool="PS Old Gen"}', values: 67x60}
      # Silent: the old generation has never been collected, so it may be all garbage.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="garbage", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="garbage", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="garbage", pid="1", instance="h"}', values: 60x60}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="garbage", pid="1", instance="h", pool="PS Old Gen"}', values: 0x60}
      - {series: 'jvm_memory_pool_max_bytes{jvm="garbage", pid="1", instance="h", pool="PS Old Gen"}', values: 67x60}
      # Silent: the heap fills and empties.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="sawtooth", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="sawtooth", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_memory_pool_used_bytes{jvm="sawtooth", pid="1", instance="h", pool="G1 Old Gen"}', values: 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3 40+18x3}
      - {series: 'jvm_memory_pool_max_bytes{jvm="sawtooth", pid="1", instance="h", pool="G1 Old Gen"}', values: 100x60}
      # Silent: nothing is known of the heap.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="unknown", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="unknown", pid="1", instance="h"}', values: 0+60x60}
    promql_expr_test:
      - eval_time: 60m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmGcSpiral", alertstate="firing"}[49m30s]))
        exp_samples:
          - {labels: '{jvm="live"}', value: 50}
          - {labels: '{jvm="used"}', value: 50}
          - {labels: '{jvm="g1"}', value: 50}
          - {labels: '{jvm="parallel"}', value: 50}

  - name: a spiral goes on firing until the JVM recovers or ends
    interval: 1m
    input_series:
      # At minute 20, the heap figures go.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="blind", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="blind", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="blind", pid="1", instance="h", pool="G1 Old Gen"}', values: 95x19 stale}
      - {series: 'jvm_memory_pool_max_bytes{jvm="blind", pid="1", instance="h", pool="G1 Old Gen"}', values: 100x19 stale}
      # Its threads die of OutOfMemoryError, and the heap stays full.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="dead", pid="1", instance="h"}', values: 0+54x20 1080x39}
      - {series: 'process_cpu_seconds_total{jvm="dead", pid="1", instance="h"}', values: 0+60x20 1200x39}
      - {series: 'jvm_heap_live_bytes{jvm="dead", pid="1", instance="h"}', values: 98x60}
      - {series: 'jvm_memory_max_bytes{jvm="dead", pid="1", instance="h", area="heap"}', values: 100x60}
      # Its JIT gets busy again.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="compiling", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="compiling", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_warming_up{jvm="compiling", pid="1", instance="h"}', values: 0x19 1x40}
      - {series: 'jvm_heap_live_bytes{jvm="compiling", pid="1", instance="h"}', values: 85x60}
      - {series: 'jvm_memory_max_bytes{jvm="compiling", pid="1", instance="h", area="heap"}', values: 100x60}
      # One collection frees much, and the heap fills again.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="respite", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="respite", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="respite", pid="1", instance="h"}', values: 95x19 60 95x39}
      - {series: 'jvm_memory_max_bytes{jvm="respite", pid="1", instance="h", area="heap"}', values: 100x60}
      # These resolve within a window: the heap gets room, GC calms down, or the JVM ends.
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="freed", pid="1", instance="h"}', values: 0+54x60}
      - {series: 'process_cpu_seconds_total{jvm="freed", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="freed", pid="1", instance="h"}', values: 95x19 30x40}
      - {series: 'jvm_memory_max_bytes{jvm="freed", pid="1", instance="h", area="heap"}', values: 100x60}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="calm", pid="1", instance="h"}', values: 0+54x20 1083+3x39}
      - {series: 'process_cpu_seconds_total{jvm="calm", pid="1", instance="h"}', values: 0+60x60}
      - {series: 'jvm_heap_live_bytes{jvm="calm", pid="1", instance="h"}', values: 85x60}
      - {series: 'jvm_memory_max_bytes{jvm="calm", pid="1", instance="h", area="heap"}', values: 100x60}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="ended", pid="1", instance="h"}', values: 0+54x19 stale}
      - {series: 'process_cpu_seconds_total{jvm="ended", pid="1", instance="h"}', values: 0+60x19 stale}
      - {series: 'jvm_heap_live_bytes{jvm="ended", pid="1", instance="h"}', values: 95x19 stale}
      - {series: 'jvm_memory_max_bytes{jvm="ended", pid="1", instance="h", area="heap"}', values: 100x19 stale}
    promql_expr_test:
      - eval_time: 60m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmGcSpiral", alertstate="firing"}[49m30s]))
        exp_samples:
          - {labels: '{jvm="blind"}', value: 50}
          - {labels: '{jvm="dead"}', value: 50}
          - {labels: '{jvm="compiling"}', value: 50}
          - {labels: '{jvm="respite"}', value: 50}
          - {labels: '{jvm="freed"}', value: 14}
          - {labels: '{jvm="calm"}', value: 13}
          - {labels: '{jvm="ended"}', value: 14}

  - name: live data that keeps rising fires, and goes on when it can rise no further
    interval: 1m
    input_series:
      # It passes 80% at minute 101, is full at 150, and is freed at 240.
      - {series: 'jvm_heap_live_bytes{jvm="leak", pid="1", instance="h"}', values: 400+4x149 1000x89 300x20}
      - {series: 'jvm_memory_max_bytes{jvm="leak", pid="1", instance="h", area="heap"}', values: 1000x260}
    alert_rule_test:
      - {eval_time: 100m, alertname: JvmLiveDataRising, exp_alerts: []}
      - eval_time: 115m
        alertname: JvmLiveDataRising
        exp_alerts:
          - exp_labels: {severity: warning, jvm: leak, pid: 1, instance: h}
            exp_annotations:
              summary: A JVM's live data keeps rising.
              description: The live data of leak (pid 1) on h has risen to 84% of its old generation.
              runbook_url: docs/runbook.md#jvmlivedatarising
      - {eval_time: 241m, alertname: JvmLiveDataRising, exp_alerts: []}
    promql_expr_test:
      - eval_time: 260m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmLiveDataRising", alertstate="firing"}[260m]))
        exp_samples:
          - {labels: '{jvm="leak"}', value: 129}

  - name: a leak shows under a sawtooth, and in the steps of full collections
    interval: 5m
    input_series:
      - {series: 'jvm_memory_pool_used_bytes{jvm="g1", pid="1", instance="h", pool="G1 Old Gen"}', values: 50+4x2 54+4x2 58+4x2 62+4x2 66+4x2 70+4x2 74+4x2 78+4x2 82+4x2 86+4x2 90+4x2}
      - {series: 'jvm_memory_pool_max_bytes{jvm="g1", pid="1", instance="h", pool="G1 Old Gen"}', values: 100x32}
      - {series: 'jvm_heap_live_bytes{jvm="parallel", pid="1", instance="h"}', values: 50x2 55x2 60x2 65x2 70x2 75x2 80x2 85x2 90x2 95x2 95x2}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="parallel", pid="1", instance="h", pool="PS Old Gen"}', values: 50x2 55x2 60x2 65x2 70x2 75x2 80x2 85x2 90x2 95x2 95x2}
      - {series: 'jvm_memory_pool_max_bytes{jvm="parallel", pid="1", instance="h", pool="PS Old Gen"}', values: 100x32}
      - {series: 'jvm_memory_max_bytes{jvm="parallel", pid="1", instance="h", area="heap"}', values: 150x32}
    promql_expr_test:
      - eval_time: 160m
        expr: sum by (jvm) (count_over_time(ALERTS{alertname="JvmLiveDataRising", alertstate="firing"}[9m30s]))
        exp_samples:
          - {labels: '{jvm="g1"}', value: 10}
          - {labels: '{jvm="parallel"}', value: 10}

  - name: a healthy heap sets off nothing
    interval: 1m
    input_series:
      # Caches that fill and level off: quickly and high, or slowly and lower.
      - {series: 'jvm_heap_live_bytes{jvm="quick-cache", pid="1", instance="h"}', values: 10+5x15 85x224}
      - {series: 'jvm_memory_max_bytes{jvm="quick-cache", pid="1", instance="h", area="heap"}', values: 100x240}
      - {series: 'jvm_heap_live_bytes{jvm="slow-cache", pid="1", instance="h"}', values: 10+0.5x130 75x109}
      - {series: 'jvm_memory_max_bytes{jvm="slow-cache", pid="1", instance="h", area="heap"}', values: 100x240}
      # One step up, long after the start.
      - {series: 'jvm_heap_live_bytes{jvm="step", pid="1", instance="h"}', values: 50x119 85x120}
      - {series: 'jvm_memory_max_bytes{jvm="step", pid="1", instance="h", area="heap"}', values: 100x240}
      # Promoted garbage, up to the first full collection.
      - {series: 'jvm_heap_live_bytes{jvm="first-tooth", pid="1", instance="h"}', values: 10+0.5x178 20x61}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="first-tooth", pid="1", instance="h", pool="PS Old Gen"}', values: 0x178 20x61}
      - {series: 'jvm_memory_pool_max_bytes{jvm="first-tooth", pid="1", instance="h", pool="PS Old Gen"}', values: 100x240}
      # The same, where jvmtap came after the last one.
      - {series: 'jvm_heap_live_bytes{jvm="unseen", pid="1", instance="h"}', values: 10+0.35x240}
      - {series: 'jvm_memory_pool_max_bytes{jvm="unseen", pid="1", instance="h", pool="PS Old Gen"}', values: 100x240}
      # A high sawtooth with level lows.
      - {series: 'jvm_memory_pool_used_bytes{jvm="sawtooth", pid="1", instance="h", pool="G1 Old Gen"}', values: 70+0.5x39 70+0.5x39 70+0.5x39 70+0.5x39 70+0.5x39 70+0.5x39}
      - {series: 'jvm_memory_pool_max_bytes{jvm="sawtooth", pid="1", instance="h", pool="G1 Old Gen"}', values: 100x240}
    promql_expr_test:
      - {eval_time: 239m, expr: 'count(jvm:heap_live:ratio)', exp_samples: [{value: 6}]}
      - {eval_time: 239m, expr: 'count_over_time(ALERTS[239m])', exp_samples: []}
