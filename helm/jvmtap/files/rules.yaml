{{- /*
The one source of the chart's PrometheusRule and of deploy/prometheus/rules.yaml; run scripts/generate after a change.
No rule names a target label, so all work with or without namespace, pod and container.
*/ -}}
{{- $alerts := .Values.alerts }}
{{- $window := $alerts.window }}
{{- /* Other exporters have metrics with some of these names, but not these labels. */}}
{{- $ours := `jvm!="", pid!=""` }}
{{- $oldPools := `pool=~".* Old Gen|Tenured Gen|ZHeap|ZGC Old Generation|Shenandoah"` }}
{{- $jvm := `{{ $labels.jvm }} (pid {{ $labels.pid }}) {{ if $labels.pod }}in {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}on {{ $labels.instance }}{{ end }}` }}
{{- $percent := `{{ $value | humanizePercentage }}` -}}

groups:
  # One group, so that each alert sees the records of the same evaluation.
  - name: jvmtap
    rules:
      - record: jvm:gc_cpu_cores:rate
        expr: rate(jvm_gc_cpu_time_seconds_total{ {{- $ours -}} }[{{ $window }}])
      - record: jvm:cpu_cores:rate
        expr: rate(process_cpu_seconds_total{ {{- $ours -}} }[{{ $window }}]) and jvm:gc_cpu_cores:rate
      - record: jvm:gc_cpu_share:ratio
        expr: jvm:gc_cpu_cores:rate / (jvm:cpu_cores:rate > 0)
      # The share where it means something: the JVM is busy, and no part of the window was its warm-up.
      - record: jvm:gc_cpu_share:steady
        expr: |-
          jvm:gc_cpu_share:ratio
          and jvm:cpu_cores:rate >= {{ $alerts.minCpuCores }}
          unless max_over_time(jvm_warming_up[{{ $window }}]) == 1
      # Young pools are nearly empty after any collection. The figure is 0 until the old pool's first.
      - record: jvm:heap_after_gc:ratio
        expr: |-
          max without (pool) (
            (jvm_memory_pool_collection_used_bytes{ {{- $ours }}, {{ $oldPools -}} } > 0)
            / jvm_memory_pool_max_bytes
          )
{{- with $alerts.gcCpuShareHigh }}{{ if .enabled }}
      - alert: JvmGcCpuShareHigh
        expr: |-
          jvm:gc_cpu_share:steady > {{ .share }}
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: GC takes a large share of a JVM's CPU.
          description: >-
            {{ $jvm }} spends {{ $percent }} of its CPU on GC.
          runbook_url: {{ print $alerts.runbookUrl "#jvmgccpusharehigh" | quote }}
{{- end }}{{ end }}
{{- with $alerts.gcSpiral }}{{ if .enabled }}
      # Without the plateau, the alert would resolve once the share can rise no further.
      - alert: JvmGcSpiral
        expr: |-
          jvm:gc_cpu_share:steady > {{ .share }}
          and min_over_time(jvm:heap_after_gc:ratio[{{ $window }}]) > {{ .heapAfterGc }}
          and (
            jvm:gc_cpu_share:ratio - min_over_time(jvm:gc_cpu_share:steady[{{ .riseWithin }}]) > {{ .rise }}
            or jvm:gc_cpu_share:ratio > {{ .plateau }}
          )
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: GC takes ever more of a JVM's CPU and frees little.
          description: >-
            {{ $jvm }} spends {{ $percent }} of its CPU on GC, and its heap stays full.
          runbook_url: {{ print $alerts.runbookUrl "#jvmgcspiral" | quote }}
{{- end }}{{ end }}
{{- with $alerts.gcThrottled }}{{ if .enabled }}
      - alert: JvmGcThrottled
        expr: |-
          jvm:gc_cpu_share:steady > {{ .share }}
          and rate(jvm_cpu_throttled_seconds_total[{{ $window }}]) > {{ .throttled }}
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: A JVM is throttled while GC uses up its CPU limit.
          description: >-
            {{ $jvm }} is throttled, and spends {{ $percent }} of its CPU on GC.
          runbook_url: {{ print $alerts.runbookUrl "#jvmgcthrottled" | quote }}
{{- end }}{{ end }}
{{- with $alerts.gcPausesLong }}{{ if .enabled }}
      # Subtracted first, because two increase() calls extrapolate differently and can differ with no long pause.
      - record: jvm:gc_long_pauses:total
        expr: |-
          sum without (gc) (
            jvm_gc_pause_seconds_count{ {{- $ours -}} }
            - ignoring (le) jvm_gc_pause_seconds_bucket{le=~"{{ .seconds }}|{{ .seconds }}.0"}
          )
      - alert: JvmGcPausesLong
        expr: |-
          round(increase(jvm:gc_long_pauses:total[{{ $window }}])) >= {{ .count }}
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: GC stops a JVM for long.
          description: >-
            {{ $jvm }} had about {{ `{{ $value }}` }} GC pause(s) longer than {{ .seconds }} s in {{ $window }}.
          runbook_url: {{ print $alerts.runbookUrl "#jvmgcpauseslong" | quote }}
{{- end }}{{ end }}
{{- with $alerts.safepointSlow }}{{ if .enabled }}
      - alert: JvmSafepointSlow
        expr: |-
          rate(jvm_safepoint_sync_seconds_total{ {{- $ours -}} }[{{ $window }}])
          / (rate(jvm_safepoints_total[{{ $window }}]) > 0)
          > {{ .seconds }}
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: A JVM's threads are slow to reach safepoints.
          description: >-
            {{ $jvm }} takes {{ `{{ $value | humanizeDuration }}` }} on average to stop its threads.
          runbook_url: {{ print $alerts.runbookUrl "#jvmsafepointslow" | quote }}
{{- end }}{{ end }}
{{- with $alerts.threadsDeadlocked }}{{ if .enabled }}
      - alert: JvmThreadsDeadlocked
        expr: |-
          jvm_threads_deadlocked{ {{- $ours -}} } > 0
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: A JVM has deadlocked threads.
          description: >-
            {{ $jvm }} has {{ `{{ $value }}` }} deadlocked threads.
          runbook_url: {{ print $alerts.runbookUrl "#jvmthreadsdeadlocked" | quote }}
{{- end }}{{ end }}
{{- with $alerts.sourceDown }}{{ if .enabled }}
      # Silent for what is chosen or passing, and for what JMX makes up for: the counters file, and attaching.
      - alert: JvmtapSourceDown
        expr: |-
          jvmtap_source_problem_info{reason!~"passive_mode|not_selected|too_young|starting"}
          and ignoring (reason) jvmtap_source_up == 0
          unless (
            (jvmtap_source_problem_info{reason="no_counters_file"} or jvmtap_source_problem_info{source="attach"})
            and ignoring (source, reason) jvmtap_source_up{source="jmx"} == 1
          )
        for: {{ .for }}
        labels: {{- merge (dict "severity" .severity) $alerts.labels | toYaml | nindent 10 }}
        annotations:
          summary: jvmtap cannot read one of a JVM's sources.
          description: >-
            The {{ `{{ $labels.source }}` }} source of {{ $jvm }} is down: {{ `{{ $labels.reason }}` }}.
          runbook_url: {{ print $alerts.runbookUrl "#jvmtapsourcedown" | quote }}
{{- end }}{{ end }}
