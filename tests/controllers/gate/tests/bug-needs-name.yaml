config: {bug: needs-name}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {owner: me, width: 1}}
    error: "could not list counts.counts.example.com: the rule gate: query failed"
