resources: [app.yaml]
components: [kustomize]
