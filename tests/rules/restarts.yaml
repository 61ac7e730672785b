# jvmtap restarts between minutes 19 and 20, beside JVMs that live on.
rule_files: [../../deploy/prometheus/rules.yaml]
tests:
  - name: a restart leaves the share as it was, and sets off nothing
    interval: 1m
    input_series:
      # The counter comes back a little lower.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="a", pid="1", instance="h"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="1", instance="h"}', values: 9000+6x19 9100+6x20}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="1", instance="h"}', values: 90000+60x40}
      # A little higher, in a pod.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="a", pid="1", namespace="n", pod="p", container="c"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="1", namespace="n", pod="p", container="c"}', values: 9000+6x19 9200+6x20}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="1", namespace="n", pod="p", container="c"}', values: 90000+60x40}
      # Lower, after a failed scrape.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="down", pid="2", instance="h"}', values: 100+0x18 stale 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="down", pid="2", instance="h"}', values: 9000+6x18 stale 9100+6x20}
      - {series: 'process_cpu_seconds_total{jvm="down", pid="2", instance="h"}', values: 90000+60x18 stale 91200+60x20}
      # Lower, at an upgrade from a jvmtap without the gauge.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="upgraded", pid="3", instance="h"}', values: _x20 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="upgraded", pid="3", instance="h"}', values: 9000+6x19 9100+6x20}
      - {series: 'process_cpu_seconds_total{jvm="upgraded", pid="3", instance="h"}', values: 90000+60x40}
      # The same name and pid on another host, with no restart.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="a", pid="1", instance="other"}', values: 100+0x40}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="1", instance="other"}', values: 9000+6x40}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="1", instance="other"}', values: 90000+60x40}
    promql_expr_test:
      # Each JVM has a share at each of the 31 evaluations, and it is always 10%.
      - {eval_time: 40m, expr: 'count(count_over_time(jvm:gc_cpu_share:steady[30m30s]) == 31)', exp_samples: [{value: 5}]}
      - {eval_time: 40m, expr: 'max_over_time(jvm:gc_cpu_share:ratio[30m]) > 0.101', exp_samples: []}
      - {eval_time: 40m, expr: 'min_over_time(jvm:gc_cpu_share:ratio[30m]) < 0.099', exp_samples: []}
      - {eval_time: 40m, expr: 'max_over_time(jvm:gc_cpu_cores:rate[30m]) > 0.101', exp_samples: []}
      - {eval_time: 40m, expr: 'min_over_time(jvm:gc_cpu_cores:rate{instance="other"}[30m]) < 0.099', exp_samples: []}
      - {eval_time: 40m, expr: 'count_over_time(ALERTS[40m])', exp_samples: []}

  - name: alerts that fire go on firing through a restart
    interval: 1m
    input_series:
      # A scrape fails, and the heap figures come back two minutes after the rest.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="a", pid="1", instance="h"}', values: 100+0x18 stale 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="a", pid="1", instance="h"}', values: 9000+54x18 stale 10000+54x20}
      - {series: 'process_cpu_seconds_total{jvm="a", pid="1", instance="h"}', values: 90000+60x18 stale 91200+60x20}
      - {series: 'jvm_cpu_throttled_seconds_total{jvm="a", pid="1", instance="h"}', values: 9000+30x18 stale 9500+30x20}
      - {series: 'jvm_memory_pool_collection_used_bytes{jvm="a", pid="1", instance="h", pool="G1 Old Gen"}', values: 99+0x18 stale _x2 99+0x18}
      - {series: 'jvm_memory_pool_max_bytes{jvm="a", pid="1", instance="h", pool="G1 Old Gen"}', values: 100+0x18 stale _x2 100+0x18}
    promql_expr_test:
      - eval_time: 40m
        expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[25m30s]))
        exp_samples:
          - {labels: '{alertname="JvmGcCpuShareHigh"}', value: 26}
          - {labels: '{alertname="JvmGcSpiral"}', value: 26}
          - {labels: '{alertname="JvmGcThrottled"}', value: 26}

  - name: a restart does not look like throttling
    interval: 1m
    input_series:
      - {series: 'jvmtap_watch_start_time_seconds{jvm="lower", pid="1"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="lower", pid="1"}', values: 9000+12x40}
      - {series: 'process_cpu_seconds_total{jvm="lower", pid="1"}', values: 90000+60x40}
      - {series: 'jvm_cpu_throttled_seconds_total{jvm="lower", pid="1"}', values: 9000+0x19 8990+0x20}
      - {series: 'jvmtap_watch_start_time_seconds{jvm="higher", pid="2"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_cpu_time_seconds_total{jvm="higher", pid="2"}', values: 9000+12x40}
      - {series: 'process_cpu_seconds_total{jvm="higher", pid="2"}', values: 90000+60x40}
      - {series: 'jvm_cpu_throttled_seconds_total{jvm="higher", pid="2"}', values: 9000+0x19 9090+0x20}
    promql_expr_test:
      - {eval_time: 40m, expr: 'count_over_time(ALERTS[40m])', exp_samples: []}

  - name: a restart is no long pause, and hides none before or after it
    interval: 1m
    input_series:
      # Five earlier long pauses become four.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="lower", pid="1"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_pause_seconds_count{jvm="lower", pid="1", gc="full"}', values: 100+0x40}
      - {series: 'jvm_gc_pause_seconds_bucket{jvm="lower", pid="1", gc="full", le="1.0"}', values: 95+0x19 96+0x20}
      # They become six, in a pod.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="higher", pid="2", namespace="n", pod="p"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_pause_seconds_count{jvm="higher", pid="2", namespace="n", pod="p", gc="full"}', values: 100+0x40}
      - {series: 'jvm_gc_pause_seconds_bucket{jvm="higher", pid="2", namespace="n", pod="p", gc="full", le="1.0"}', values: 95+0x19 94+0x20}
      # They become six, and the histogram comes back later than the gauge.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="late", pid="3"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_pause_seconds_count{jvm="late", pid="3", gc="full"}', values: 100+0x19 stale _ 100+0x18}
      - {series: 'jvm_gc_pause_seconds_bucket{jvm="late", pid="3", gc="full", le="1.0"}', values: 95+0x19 stale _ 94+0x18}
      # They become six at an upgrade from a jvmtap without the gauge.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="upgraded", pid="4"}', values: _x20 200+0x20}
      - {series: 'jvm_gc_pause_seconds_count{jvm="upgraded", pid="4", gc="full"}', values: 100+0x40}
      - {series: 'jvm_gc_pause_seconds_bucket{jvm="upgraded", pid="4", gc="full", le="1.0"}', values: 95+0x19 94+0x20}
      # A long pause in the last minute before the restart.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="before", pid="5"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_pause_seconds_count{jvm="before", pid="5", gc="full"}', values: 100+0x18 101+0x21}
      - {series: 'jvm_gc_pause_seconds_bucket{jvm="before", pid="5", gc="full", le="1.0"}', values: 95+0x19 96+0x20}
      # One in the first minute after it.
      - {series: 'jvmtap_watch_start_time_seconds{jvm="after", pid="6"}', values: 100+0x19 200+0x20}
      - {series: 'jvm_gc_pause_seconds_count{jvm="after", pid="6", gc="full"}', values: 100+0x20 101+0x19}
      - {series: 'jvm_gc_pause_seconds_bucket{jvm="after", pid="6", gc="full", le="1.0"}', values: 95+0x19 96+0x20}
    promql_expr_test:
      - eval_time: 21m
        expr: count by (jvm) (ALERTS{alertname="JvmGcPausesLong", alertstate="firing"})
        exp_samples: &real_pauses
          - {labels: '{jvm="before"}', value: 1}
          - {labels: '{jvm="after"}', value: 1}
      - {eval_time: 40m, expr: 'count by (jvm) (count_over_time(ALERTS[40m]))', exp_samples: *real_pauses}
