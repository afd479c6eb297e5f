steps:
  # `mutate` comes before the schema, which requires an owner.
  - user: alice
    apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: limits}, data: {width: "5"}}
      - &gate {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {width: 1}}
    warnings: CREATE of generation 1 at 0s by alice
    expect: {Gate/a: {spec: {owner: alice, width: 1}}}
    advance: 1m

  # Nobody owns what `mutate` added, so this changes nothing, and nobody is asked.
  - apply: *gate
    warnings: []
    expect: {Gate/a: {metadata: {generation: 1}, spec: {owner: alice}}}

  # The schema sees what `mutate` added, and refuses before `validate` is asked.
  - user: bartholomew-the-long
    apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: b}, spec: {width: 9}}
    error: spec.owner
    warnings: []
    absent: Gate/b

  - patch: {Gate/a: {spec: {width: 6}}}
    error: 'admission webhook "gate.wasmcontroller.dev" denied the request: spec.width: must be at most 5'
    warnings: UPDATE of generation 2 at 60s by user
    expect: {Gate/a: {metadata: {generation: 1}, spec: {width: 1}}}

  # Neither the status nor the finalizers are reviewed.
  - patch: {Gate/a: {metadata: {finalizers: [example.com/hold]}, status: {open: true}}}
    warnings: []
  - patch: {Gate/a: {metadata: {finalizers: null}}}
    warnings: []

  - delete: Gate/a
    error: only keepers may delete
    expect: {Gate/a: {status: {open: true}}}
  - user: {username: bob, groups: [keepers]}
    delete: Gate/a
    absent: Gate/a
