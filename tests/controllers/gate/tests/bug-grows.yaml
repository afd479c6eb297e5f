config: {bug: grows}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {owner: me, width: 1}}
    error: "given its own output, mutate changes it again: spec.width was 2, and becomes 3"
    expect: {Gate/a: {spec: {width: 2}}}
