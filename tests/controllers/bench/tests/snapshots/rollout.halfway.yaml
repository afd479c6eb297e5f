apiVersion: bench.example.com/v1
kind: Bench
metadata:
  name: a
  namespace: default
status:
  conditions:
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: waiting for Pod a
    observedGeneration: 2
    reason: WaitingForChildren
    status: "False"
    type: Ready
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 2
    reason: Synced
    status: "True"
    type: Synced
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: "1 of 2 children are up to date; waiting for Pod default/a"
    observedGeneration: 2
    reason: RolloutWaiting
    status: "False"
    type: Updated
  observedGeneration: 2
---
apiVersion: v1
kind: Pod
metadata:
  name: a
  namespace: default
spec:
  containers:
  - image: second
    name: app
    resources:
      limits:
        cpu: 1000m
---
apiVersion: v1
kind: Pod
metadata:
  name: b
  namespace: default
spec:
  containers:
  - image: first
    name: app
    resources:
      limits:
        cpu: 1000m
