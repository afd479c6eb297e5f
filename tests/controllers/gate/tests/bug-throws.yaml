config: {bug: throws}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {owner: me, width: 1}}
    error: "the rule gate: mutate failed: hook.js:4: Error: boom"
    expect: {Gate/a: {spec: {width: 1}}}
