# Each feature of a rule, on the beans of tests/java/Shapes.java.
excludeObjectNames: ["shapes:type=Excluded,*"]
includeObjectNames: ["shapes:*", "odd.domain-1:*"]
excludeObjectNameAttributes:
  "shapes:type=Plain,name=first": [Hidden]
rules:
  - pattern: 'shapes<type=Plain, name=(\w+)><>(Text|Colour|Unit): (.*)'
    name: shapes_$2_info
    value: 1
    type: GAUGE
    labels: {name: $1, text: $3, empty: ""}
  - pattern: 'shapes<type=Plain, name=(\w+)><>Version: v(\d+\.\d+)'
    name: shapes_version
    value: $2
    valueFactor: 10
    labels: {name: $1}
  - pattern: 'shapes<type=Plain, name=second><>Unmatched.*17'
    name: shapes_found_in_text
    value: 1
  - pattern: 'shapes<type=Plain, name=first><>Level: 1$'
    name: shapes_level_is_one
  - pattern: 'shapes<type=Plain, name=first><>(Level.*)'
    name: shapes_level_with_its_value
    labels: {seen: $1}
  - pattern: '(?i)SHAPES<type=Plain, name=(?!first)(\w++)><>(http_requests|is_open):'
    attrNameSnakeCase: true
    name: shapes_$2_total
    type: COUNTER
    valueFactor: 0.5
  - pattern: 'shapes<type=Plain, name=(\w+)><>Small: <cache>'
    name: shapes_cached
    cache: true
    type: GAUGE
  - pattern: '<>Tiny'
    name: 9 odd -- name_$0
    help: 'a "quoted" \\ help'
    type: UNTYPED
  - pattern: 'shapes<type=Open><Nested, inner>(\w+)'
    name: shapes_inner
    labels: {item: $1, "1 st": cost \$5}
  - pattern: 'shapes<type=Open, key=(\w+)><>Counts'
    name: shapes_counts
    type: GAUGE
    labels: {key: $1}
  - pattern: '.*'
