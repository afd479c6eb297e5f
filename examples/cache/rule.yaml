name: cache
parent: {apiVersion: caches.example.com/v1, kind: Cache}
children:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: Deployment}
admission:
  mutate: {}
  validate: {}
conversion: true
module: hook.ts
config:
  image: valkey/valkey:8.1-alpine
  defaultMemoryMiB: 64
  maxMemoryMiB: 4096
