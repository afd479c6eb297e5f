# Its cases pin down where objects in memory must behave as on a real API server, so they are run both ways.
parent: {apiVersion: bench.example.com/v1, kind: Bench}
children:
  - {apiVersion: v1, kind: ConfigMap, anyNamespace: true}
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: v1, kind: Service, adopt: true}
  - {apiVersion: v1, kind: Pod, update: RollingRecreate}
  - {apiVersion: apps/v1, kind: Deployment, setOnce: [spec.replicas]}
  - {apiVersion: other.example.com/v1, resource: gadgets}
reads:
  - {apiVersion: v1, kind: Secret}
module: hook.js
limits: {timeout: 60s}
