apiVersion: bench.example.com/v1
kind: Bench
metadata:
  name: a
  namespace: default
status:
  conditions:
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 2
    reason: ChildrenReady
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 2
    reason: Synced
    status: "True"
    type: Synced
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 2
    reason: OnLatestRevision
    status: "True"
    type: Updated
  observedGeneration: 2
---
apiVersion: other.example.com/v1
kind: Gadget
metadata:
  name: g
  namespace: default
spec:
  a: 2
