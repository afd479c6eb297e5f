name: required-labels
parent: {apiVersion: apps/v1, kind: Deployment}
reads:
  - {apiVersion: v1, kind: Namespace}
admission:
  mutate: {}
  validate: {}
module: hook.js
