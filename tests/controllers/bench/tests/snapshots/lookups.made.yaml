apiVersion: bench.example.com/v1
kind: Bench
metadata:
  name: a
  namespace: team
status:
  conditions:
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 1
    reason: ChildrenReady
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 1
    reason: Synced
    status: "True"
    type: Synced
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 1
    reason: OnLatestRevision
    status: "True"
    type: Updated
  observedGeneration: 1
---
apiVersion: v1
data:
  password: YmMyOWRiOWYtNmNmNC00ZGIxLWE4YTEtMTI4NTJiMzYwZDNh
  user: YWRh
kind: Secret
metadata:
  name: login
  namespace: team
