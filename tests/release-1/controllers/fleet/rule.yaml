name: fleet
parent: {apiVersion: upgrade.example.com/v1, kind: Fleet}
children:
  - {apiVersion: v1, kind: Pod, update: RollingRecreate}
namespaces: [shop]
revisionFields: [spec.image]
module: hook.js
limits: {timeout: 60s}
