name: reloader
parent:
  apiVersion: apps/v1
  kind: Deployment
  annotationSelector:
    matchAnnotations: {reloader.example.com/enabled: "true"}
  patch: [spec.template.metadata.annotations]
  ignoreStatusChanges: true
reads:
  - {apiVersion: v1, kind: ConfigMap}
module: hook.js
