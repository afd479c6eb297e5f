name: labeller
parent:
  apiVersion: apps/v1
  kind: Deployment
  labelSelector: {matchLabels: {decorate: "true"}}
  patch: [metadata.labels, spec.template.metadata.annotations]
children:
  - {apiVersion: v1, kind: ConfigMap, deletion: AfterFinalize}
serviceAccount: labeller
module: hook.js
limits: {timeout: 60s}
