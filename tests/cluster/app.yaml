# Stands for a user's Deployment, which knows nothing of jvmtap.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {jvmtap: enabled}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: IMAGE
          command: [/opt/jvmtap/java/bin/java, -Xmx128m, -cp, /opt/jvmtap/demo, jvmtap.Demo]
          stdin: true
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
