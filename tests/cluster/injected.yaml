# Stand for a user's workloads, in a namespace that is labelled jvmtap=enabled.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: IMAGE
          command: [/opt/jvmtap/java/bin/java, -Xmx128m, -cp, /opt/jvmtap/demo, jvmtap.Demo]
          stdin: true
          env: [{name: SPRING_APPLICATION_NAME, value: web}]
          resources: {limits: {cpu: 300m, memory: 512Mi}}
          securityContext: {runAsUser: 1234, runAsGroup: 4321, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: store-rules}
data:
  store.yml: |
    rules:
      - {pattern: 'java.lang<type=Runtime><>Uptime', name: store_uptime_seconds, valueFactor: 0.001, type: GAUGE}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata:
      labels: {app: store}
      annotations: {jvmtap/mbean-rules: store-rules/store.yml}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: IMAGE
          command: [/opt/jvmtap/java/bin/java, -Xmx128m, -cp, /opt/jvmtap/demo, jvmtap.Demo]
          stdin: true
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: opted-out
  labels: {app: opted-out, jvmtap: disabled}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: app
      image: IMAGE
      command: [sleep, "1000"]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: no-ids
  labels: {app: no-ids}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: app
      image: IMAGE
      command: [/opt/jvmtap/java/bin/java, -Xmx128m, -cp, /opt/jvmtap/demo, jvmtap.Demo]
      stdin: true
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
