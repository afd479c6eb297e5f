name: gate
parent:
  apiVersion: gates.example.com/v1
  kind: Gate
  patch: [metadata.labels]
  delete: true
reads:
  - {apiVersion: v1, kind: ConfigMap}
admission:
  mutate: {failurePolicy: Ignore}
  validate: {operations: [CREATE, UPDATE, DELETE]}
conversion: true
api: {apiVersion: counts.example.com/v1, kind: Count, scope: Cluster}
module: hook.js
limits: {timeout: 60s}
