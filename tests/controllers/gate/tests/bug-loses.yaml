config: {bug: loses}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {owner: me, width: 1}}
    error: "does not survive convert from v1 to v2 and back: spec.width was 1, and becomes absent"
    expect: {Gate/a: {spec: {width: null}}}
