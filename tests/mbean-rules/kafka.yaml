# Rules for a Kafka broker, for the differential test and the benchmark.
lowercaseOutputName: true
includeObjectNames: ["kafka.*:*"]
rules:
  - pattern: 'kafka\.server<type=raft-metrics><>current-state: (\w+)'
    name: kafka_raft_state
    type: GAUGE
    value: 1
    labels: {state: $1}
  - pattern: 'kafka\.(\w+)<type=(\w+), name=(\w+), topic=([^,]+), partition=(\d+)><>Value'
    name: kafka_$1_$2_$3
    type: GAUGE
    labels: {topic: $4, partition: $5}
  - pattern: 'kafka\.(\w+)<type=(\w+), name=(\w+)PerSec(?:, (\w+)=([^,]+))?(?:, (\w+)=([^,]+))?><>Count'
    name: kafka_$1_$2_$3_total
    type: COUNTER
    labels: {$4: $5, $6: $7}
  - pattern: 'kafka\.(\w+)<type=(\w+), name=(\w+)Ms(?:, (\w+)=([^,]+))?><>(50|99)thPercentile'
    name: kafka_$1_$2_$3_seconds
    type: GAUGE
    valueFactor: 0.001
    labels: {$4: $5, quantile: "0.$6"}
  - pattern: 'kafka\.(\w+)<type=(.+), name=([^,]+)(?:, (\w+)=([^,]+))?><>(Value|Count)'
    name: kafka_$1_$2_$3_$6
    cache: true
    labels: {$4: $5}
  - pattern: 'kafka\.server<type=[\w-]+-metrics.*><>[\w-]+-total'
