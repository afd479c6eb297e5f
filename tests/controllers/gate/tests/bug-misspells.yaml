config: {bug: misspells}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {owner: me, width: 1}}
    error: mutate sets spec.color, which the CRD does not have
    expect: {Gate/a: {spec: {color: null}}}
