rule_files: [../../deploy/prometheus/rules.yaml]
tests:
  - name: a fault fires, and so does a missing counters file without JMX
    interval: 1m
    input_series:
      - {series: 'jvmtap_source_up{jvm="a", pid="1", instance="h", source="jmx"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="1", instance="h", source="jmx", reason="unreachable"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="2", instance="h", source="perfdata"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="2", instance="h", source="perfdata", reason="no_counters_file"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="2", instance="h", source="jmx"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="2", instance="h", source="jmx", reason="passive_mode"}', values: 1+0x20}
      # Another JVM's JMX is no stand-in.
      - {series: 'jvmtap_source_up{jvm="a", pid="3", instance="h", source="jmx"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: JvmtapSourceDown, exp_alerts: []}
      - eval_time: 16m
        alertname: JvmtapSourceDown
        exp_alerts:
          - exp_labels: {severity: warning, jvm: a, pid: 1, instance: h, source: jmx, reason: unreachable}
            exp_annotations:
              summary: jvmtap cannot read one of a JVM's sources.
              description: "The jmx source of a (pid 1) on h is down: unreachable."
              runbook_url: docs/runbook.md#jvmtapsourcedown
          - exp_labels: {severity: warning, jvm: a, pid: 2, instance: h, source: perfdata, reason: no_counters_file}
            exp_annotations:
              summary: jvmtap cannot read one of a JVM's sources.
              description: "The perfdata source of a (pid 2) on h is down: no_counters_file."
              runbook_url: docs/runbook.md#jvmtapsourcedown

  - name: what is chosen, passing or made up for is silent
    interval: 1m
    input_series:
      - {series: 'jvmtap_source_up{jvm="a", pid="1", source="jmx"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="1", source="jmx", reason="passive_mode"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="2", source="jmx"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="2", source="jmx", reason="not_selected"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="3", source="jmx"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="3", source="jmx", reason="too_young"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="4", source="jmx"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="4", source="jmx", reason="starting"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="5", source="perfdata"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="5", source="perfdata", reason="no_counters_file"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="5", source="jmx"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="6", source="attach"}', values: 0+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="6", source="attach", reason="attach_disabled"}', values: 1+0x20}
      - {series: 'jvmtap_source_up{jvm="a", pid="6", source="jmx"}', values: 1+0x20}
      # Limited, not down.
      - {series: 'jvmtap_source_up{jvm="a", pid="7", source="kernel"}', values: 1+0x20}
      - {series: 'jvmtap_source_problem_info{jvm="a", pid="7", source="kernel", reason="threads_unnamed"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: JvmtapSourceDown, exp_alerts: []}

  - name: the memory source is optional and stands in for the counters file, and JMX may hold back in a full heap
    interval: 1m
    input_series:
      - {series: 'jvmtap_source_up{jvm="off", pid="1", instance="h", source="memory"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="off", pid="1", instance="h", source="memory", reason="read_memory_off"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="yama", pid="1", instance="h", source="memory"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="yama", pid="1", instance="h", source="memory", reason="ptrace_restricted"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="denied", pid="1", instance="h", source="memory"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="denied", pid="1", instance="h", source="memory", reason="permission_denied"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="new", pid="1", instance="h", source="memory"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="new", pid="1", instance="h", source="memory", reason="unknown_layout"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="pod", pid="1", instance="h", source="perfdata"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="pod", pid="1", instance="h", source="perfdata", reason="no_counters_file"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="pod", pid="1", instance="h", source="memory"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="full", pid="1", instance="h", source="jmx"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="full", pid="1", instance="h", source="jmx", reason="short_of_memory"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="full", pid="1", instance="h", source="attach"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="full", pid="1", instance="h", source="attach", reason="short_of_memory"}', values: 1x20}
      - {series: 'jvm_heap_live_bytes{jvm="full", pid="1", instance="h"}', values: 95x20}
      - {series: 'jvm_memory_max_bytes{jvm="full", pid="1", instance="h", area="heap"}', values: 100x20}
      # These have lost figures, or have a fault.
      - {series: 'jvmtap_source_up{jvm="blind", pid="1", instance="h", source="jmx"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="blind", pid="1", instance="h", source="jmx", reason="short_of_memory"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="foreign", pid="1", instance="h", source="perfdata"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="foreign", pid="1", instance="h", source="perfdata", reason="permission_denied"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="foreign", pid="1", instance="h", source="memory"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="foreign", pid="1", instance="h", source="memory", reason="permission_denied"}', values: 1x20}
      - {series: 'jvmtap_source_up{jvm="torn", pid="1", instance="h", source="memory"}', values: 0x20}
      - {series: 'jvmtap_source_problem_info{jvm="torn", pid="1", instance="h", source="memory", reason="unreadable_memory"}', values: 1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (jvm, source) (ALERTS{alertname="JvmtapSourceDown", alertstate="firing"})
        exp_samples:
          - {labels: '{jvm="blind", source="jmx"}', value: 1}
          - {labels: '{jvm="foreign", source="perfdata"}', value: 1}
          - {labels: '{jvm="torn", source="memory"}', value: 1}
