# Generated from helm/jvmtap/files/rules.yaml by scripts/render-rules.
groups:
  # One group, so that each alert sees the records of the same evaluation.
  - name: jvmtap
    rules:
      - record: jvm:gc_cpu_cores:rate
        expr: |-
          rate(jvm_gc_cpu_time_seconds_total{jvm!="", pid!=""}[5m]) unless (
            changes(jvmtap_watch_start_time_seconds[5m]) > 0
            or count_over_time(jvmtap_watch_start_time_seconds[5m]) < count_over_time(process_cpu_seconds_total{jvm!="", pid!=""}[5m])
          )
          or sum without (watch_start) (rate((
            jvm_gc_cpu_time_seconds_total{jvm!="", pid!=""}
            * ignoring (watch_start) group_left (watch_start) count_values without () ("watch_start", jvmtap_watch_start_time_seconds)
            or ignoring (watch_start) jvm_gc_cpu_time_seconds_total{jvm!="", pid!=""}
          )[5m:15s]))
      # This counter is exact, but a share needs both rates to cover the same time.
      - record: jvm:cpu_cores:rate
        expr: |-
          (
            rate(process_cpu_seconds_total{jvm!="", pid!=""}[5m]) unless (
              changes(jvmtap_watch_start_time_seconds[5m]) > 0
              or count_over_time(jvmtap_watch_start_time_seconds[5m]) < count_over_time(process_cpu_seconds_total{jvm!="", pid!=""}[5m])
            )
            or sum without (watch_start) (rate((
              process_cpu_seconds_total{jvm!="", pid!=""}
              * ignoring (watch_start) group_left (watch_start) count_values without () ("watch_start", jvmtap_watch_start_time_seconds)
              or ignoring (watch_start) process_cpu_seconds_total{jvm!="", pid!=""}
            )[5m:15s]))
          ) and jvm:gc_cpu_cores:rate
      - record: jvm:gc_cpu_share:ratio
        expr: jvm:gc_cpu_cores:rate / (jvm:cpu_cores:rate > 0)
      # The share where it means something: the JVM is busy, and no part of the window was its warm-up.
      - record: jvm:gc_cpu_share:steady
        expr: |-
          jvm:gc_cpu_share:ratio
          and jvm:cpu_cores:rate >= 0.05
          unless max_over_time(jvm_warming_up[5m]) == 1
      # Young pools are nearly empty after any collection. The figure is 0 until the old pool's first.
      - record: jvm:heap_after_gc:ratio
        expr: |-
          max without (pool) (
            (jvm_memory_pool_collection_used_bytes{jvm!="", pid!="", pool=~".* Old Gen|Tenured Gen|ZHeap|ZGC Old Generation|Shenandoah"} > 0)
            / jvm_memory_pool_max_bytes
          )
      - alert: JvmGcCpuShareHigh
        expr: |-
          jvm:gc_cpu_share:steady > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: GC takes a large share of a JVM's CPU.
          description: >-
            {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} spends {{ $value | humanizePercentage }} of its CPU on GC.
          runbook_url: "docs/runbook.md#jvmgccpusharehigh"
      # Without the plateau, the alert would resolve once the share can rise no further.
      - alert: JvmGcSpiral
        expr: |-
          jvm:gc_cpu_share:steady > 0.25
          and min_over_time(jvm:heap_after_gc:ratio[5m]) > 0.8
          and (
            jvm:gc_cpu_share:ratio - min_over_time(jvm:gc_cpu_share:steady[1h]) > 0.1
            or jvm:gc_cpu_share:ratio > 0.5
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: GC takes ever more of a JVM's CPU and frees little.
          description: >-
            {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} spends {{ $value | humanizePercentage }} of its CPU on GC, and its heap stays full.
          runbook_url: "docs/runbook.md#jvmgcspiral"
      - alert: JvmGcThrottled
        expr: |-
          jvm:gc_cpu_share:steady > 0.1
          and (
            rate(jvm_cpu_throttled_seconds_total[5m]) unless (
              changes(jvmtap_watch_start_time_seconds[5m]) > 0
              or count_over_time(jvmtap_watch_start_time_seconds[5m]) < count_over_time(process_cpu_seconds_total{jvm!="", pid!=""}[5m])
            )
            or sum without (watch_start) (rate((
              jvm_cpu_throttled_seconds_total
              * ignoring (watch_start) group_left (watch_start) count_values without () ("watch_start", jvmtap_watch_start_time_seconds)
              or ignoring (watch_start) jvm_cpu_throttled_seconds_total
            )[5m:15s]))
          ) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A JVM is throttled while GC uses up its CPU limit.
          description: >-
            {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} is throttled, and spends {{ $value | humanizePercentage }} of its CPU on GC.
          runbook_url: "docs/runbook.md#jvmgcthrottled"
      # Subtracted first, because two increase() calls extrapolate differently and can differ with no long pause.
      - record: jvm:gc_long_pauses:total
        expr: |-
          sum without (gc) (jvm_gc_pause_seconds_count{jvm!="", pid!=""} - ignoring (le) jvm_gc_pause_seconds_bucket{le=~"1|1.0"})
          * ignoring (watch_start) group_left (watch_start) count_values without () ("watch_start", jvmtap_watch_start_time_seconds)
          or ignoring (watch_start) sum without (gc) (jvm_gc_pause_seconds_count{jvm!="", pid!=""} - ignoring (le) jvm_gc_pause_seconds_bucket{le=~"1|1.0"})
      - alert: JvmGcPausesLong
        expr: |-
          round(sum without (watch_start) (increase(jvm:gc_long_pauses:total[5m]))) >= 1
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: GC stops a JVM for long.
          description: >-
            {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} had about {{ $value }} GC pause(s) longer than 1 s in 5m.
          runbook_url: "docs/runbook.md#jvmgcpauseslong"
      - alert: JvmSafepointSlow
        expr: |-
          rate(jvm_safepoint_sync_seconds_total{jvm!="", pid!=""}[5m])
          / (rate(jvm_safepoints_total[5m]) > 0)
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A JVM's threads are slow to reach safepoints.
          description: >-
            {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} takes {{ $value | humanizeDuration }} on average to stop its threads.
          runbook_url: "docs/runbook.md#jvmsafepointslow"
      - alert: JvmThreadsDeadlocked
        expr: |-
          jvm_threads_deadlocked{jvm!="", pid!=""} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A JVM has deadlocked threads.
          description: >-
            {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} has {{ $value }} deadlocked threads.
          runbook_url: "docs/runbook.md#jvmthreadsdeadlocked"
      # Silent for what is chosen or passing, and for what JMX makes up for: the counters file, and attaching.
      - alert: JvmtapSourceDown
        expr: |-
          jvmtap_source_problem_info{reason!~"passive_mode|not_selected|too_young|starting"}
          and ignoring (reason) jvmtap_source_up == 0
          unless (
            (jvmtap_source_problem_info{reason="no_counters_file"} or jvmtap_source_problem_info{source="attach"})
            and ignoring (source, reason) jvmtap_source_up{source="jmx"} == 1
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: jvmtap cannot read one of a JVM's sources.
          description: >-
            The {{ $labels.source }} source of {{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }} is down: {{ $labels.reason }}.
          runbook_url: "docs/runbook.md#jvmtapsourcedown"
