steps:
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: given, size: 11}}
    error: it is too large
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: given, sise: 1}}
    error: sise
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: given, port: true}}
    error: spec.port
    absent: Bench/a
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: given, port: http, size: 2}}
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: given}}
    expect: {Bench/a: {spec: {size: 1, port: null}}}
  - patch: {Bench/a: {spec: {scene: pods}}}
    error: it is immutable
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: b}, spec: {scene: mistyped}}
    error: status.count
    expect: {Bench/b: {status: {conditions: [{type: Synced, status: "False"}]}}}
  - delete: Bench/b
    apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: c}, spec: {scene: restless}}
    error: "never settles: status.note of Bench default/c"
