name: app
parent: {apiVersion: upgrade.example.com/v1, kind: App}
children:
  - {apiVersion: v1, kind: ConfigMap, anyNamespace: true}
  - {apiVersion: v1, kind: Secret, setOnce: [stringData.password]}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: v1, kind: ServiceAccount, adopt: true}
  - {apiVersion: apps/v1, kind: Deployment, setOnce: [spec.replicas]}
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, anyNamespace: true}
reads:
  - {apiVersion: v1, kind: Secret}
module: hook.js
limits: {timeout: 60s}
