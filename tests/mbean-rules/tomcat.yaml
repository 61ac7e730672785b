# A few named series, and every other bean of Tomcat's in the default format.
whitelistObjectNames: ["Catalina:*"]
lowercaseOutputLabelNames: true
rules:
  - pattern: 'Catalina<type=GlobalRequestProcessor, name="(?<connector>[^"]+)"><>(request_count|error_count):'
    attrNameSnakeCase: true
    name: tomcat_$2
    type: COUNTER
    help: Tomcat's $2
    labels: {Connector: "${connector}"}
  - pattern: 'Catalina<type=Server><>serverInfo: Apache Tomcat/(\d+)\.(\S+)'
    name: tomcat_version
    value: $1
    labels: {minor: $2}
  - pattern: '.*'
