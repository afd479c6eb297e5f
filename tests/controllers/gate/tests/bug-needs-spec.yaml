config: {bug: needs-spec}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {owner: me, width: 1}}
    error: server-side apply may convert only part of Gate default/a
