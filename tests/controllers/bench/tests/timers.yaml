now: 2030-05-06T07:00:00Z
steps:
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: expiring, size: 10}}
    advance: 9m59s
    expect: {ConfigMap/lease: {}}
    events: []
  - advance: 1h
    absent: ConfigMap/lease
    expect: {Bench/a: {status: {note: "2030-05-06T07:10:00.000Z"}}}
    events: [{type: Normal, reason: Expired}]
