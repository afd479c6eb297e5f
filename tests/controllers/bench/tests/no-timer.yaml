config: {forgetful: true}
steps:
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: expiring}}
  - advance: 1h
    expect: {ConfigMap/lease: {}}
