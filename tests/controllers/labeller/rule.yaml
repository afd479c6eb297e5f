# A decorator of a built-in, cluster-scoped kind. Its cases are run both in memory and on a real API server.
parent:
  apiVersion: v1
  kind: Namespace
  labelSelector: {matchLabels: {team: web}}
children:
  - {apiVersion: v1, kind: ConfigMap}
module: hook.js
resync: 1h
limits: {timeout: 60s}
