steps:
  - apply:
      - {apiVersion: v1, kind: Service, metadata: {name: old, labels: {stale: x}}, spec: {ports: [{port: 80}]}}
      - apiVersion: bench.example.com/v1
        kind: Bench
        metadata: {name: a}
        spec:
          scene: given
          children:
            - {apiVersion: v1, kind: Service, metadata: {name: old}, spec: {ports: [{port: 80}]}}
            - {apiVersion: other.example.com/v1, kind: Gadget, metadata: {name: g}, spec: {a: 1, b: {c: 2}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted, labels: {wasmcontroller.dev/managed-by: bench}}}
    expect:
      Service/old: {metadata: {labels: {stale: null}, ownerReferences: [{name: a}]}}
    absent: ConfigMap/unwanted
  - patch:
      Gadget/g: {metadata: {labels: {wasmcontroller.dev/managed-by: null}}, spec: {a: 9, theirs: 3}}
      Bench/a: {status: {conditions: [{type: Audited, status: "True"}]}}
    expect:
      Gadget/g: {metadata: {labels: {wasmcontroller.dev/managed-by: bench}}, spec: {a: 1, theirs: 3}}
      Bench/a: {status: {conditions: [{type: Audited}, {type: Synced}]}}
  - patch:
      Bench/a:
        spec: {children: [{apiVersion: other.example.com/v1, kind: Gadget, metadata: {name: g}, spec: {a: 2}}]}
    expect:
      Gadget/g: {spec: {a: 2, b: null, theirs: 3}}
      Bench/a: {status: {observedGeneration: 2, conditions: [{type: Audited}]}}
    absent: Service/old
    snapshot: pruned
