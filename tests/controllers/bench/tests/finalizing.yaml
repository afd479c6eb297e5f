config: {graceSeconds: 30}
steps:
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: bystander, namespace: far}}
      - apiVersion: bench.example.com/v1
        kind: Bench
        metadata: {name: a}
        spec:
          scene: given
          children:
            - {apiVersion: v1, kind: ConfigMap, metadata: {name: near}}
            - {apiVersion: v1, kind: ConfigMap, metadata: {name: away, namespace: far}}
            - {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {wasmcontroller.dev/deletion: Never}}}
      - apiVersion: v1
        kind: Secret
        metadata: {name: dependent, ownerReferences: [{apiVersion: bench.example.com/v1, kind: Bench, name: a, uid: any}]}
  - delete: Bench/a
    advance: 29s
    expect:
      Bench/a: {metadata: {finalizers: [wasmcontroller.dev/bench]}, status: {note: draining}}
      ConfigMap/far/away: {}
      Secret/dependent: {}
  - advance: 1s
    absent: [Bench/a, ConfigMap/near, ConfigMap/far/away, Secret/dependent]
    expect: {ConfigMap/kept: {}, ConfigMap/far/bystander: {}}
