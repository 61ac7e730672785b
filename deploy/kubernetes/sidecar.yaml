# A Java application with jvmtap as a native sidecar. The application here is the image's sample JVM.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jvmtap-example
spec:
  selector:
    matchLabels: {app: jvmtap-example}
  template:
    metadata:
      labels: {app: jvmtap-example}
    spec:
      # Paste from here...
      # jvmtap needs the JVM's uid and gid: put your application's here.
      securityContext: {runAsUser: 10001, runAsGroup: 10001, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      shareProcessNamespace: true
      initContainers:
        - name: jvmtap
          image: jvmtap:0.1.0  # the image that you built and pushed
          restartPolicy: Always
          args: [keep-alive]
          ports:
            - {name: jvmtap, containerPort: 9414}
          env:
            - {name: K8S_NAMESPACE_NAME, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: K8S_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: k8s.namespace.name=$(K8S_NAMESPACE_NAME),k8s.pod.name=$(K8S_POD_NAME)
          resources:
            requests: {cpu: 20m, memory: 96Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      # ...to here.
      containers:
        - name: app
          image: jvmtap:0.1.0
          command: [/opt/jvmtap/java/bin/java, -XX:+UseG1GC, -Xmx128m, -cp, /opt/jvmtap/demo, jvmtap.Demo]
          stdin: true  # the sample runs until its input closes
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
