name: bandwidth
parent:
  apiVersion: apps/v1
  kind: Deployment
  patch: [spec.template.metadata.annotations]
  ignoreStatusChanges: true
reads:
  - {apiVersion: network.example.com/v1, kind: BandwidthPolicy}
module: hook.ts
