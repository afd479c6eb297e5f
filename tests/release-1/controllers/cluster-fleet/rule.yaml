name: cluster-fleet
parent: {apiVersion: upgrade.example.com/v1, kind: ClusterFleet}
children:
  - {apiVersion: v1, kind: Pod, update: RollingInPlace}
module: hook.js
limits: {timeout: 60s}
