steps:
  - apply:
      apiVersion: bench.example.com/v1
      kind: Bench
      metadata: {name: a}
      spec:
        scene: given
        children:
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: late, annotations: {wasmcontroller.dev/wave: "1"}}}
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: early}
            spec:
              replicas: 2
              selector: {matchLabels: {app: a}}
              template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: app}]}}
    absent: ConfigMap/late
  - patch:
      Deployment/early:
        spec: {replicas: 1}
        status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
    expect:
      ConfigMap/late: {}
      Deployment/early: {spec: {replicas: 1}, status: {observedGeneration: 2}}
