name: usage
api:
  apiVersion: reports.example.com/v1
  kind: Usage
  scope: Namespaced
  columns:
    - {name: Pods, type: integer, jsonPath: .status.pods}
    - {name: CPU, jsonPath: .status.requests.cpu}
    - {name: Memory, jsonPath: .status.requests.memory}
reads:
  - {apiVersion: v1, kind: Pod}
module: hook.ts
