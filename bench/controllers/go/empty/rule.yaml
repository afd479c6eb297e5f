name: site
parent: {apiVersion: bench.example.com/v1, kind: Site}
children:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: v1, kind: Service}
module: site.wasm
