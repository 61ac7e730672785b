apiVersion: v1
kind: Pod
metadata:
  name: collector
  labels: {app: collector}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: collector
      image: IMAGE
      command: [/opt/jvmtap/java/bin/java, -Xmx32m, -cp, /classes, Collector]
      # The uid of "nobody", which has a passwd entry, so that this JVM writes a counters file.
      securityContext: {runAsUser: 65534, runAsGroup: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: classes, mountPath: /classes}
  volumes:
    - {name: classes, configMap: {name: collector}}
