steps:
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a}, spec: {scene: pods}}
  - patch:
      Pod/a: &ready {status: {conditions: [{type: Ready, status: "True"}]}}
      Pod/b: *ready
  - patch: {Bench/a: {spec: {text: second}}}
    expect:
      Pod/a: &second {spec: {containers: [{image: second, resources: {limits: {cpu: 1000m}}}]}}
      Pod/b: {spec: {containers: [{image: first}]}}
    snapshot: halfway
  - patch: {Pod/a: *ready}
    expect: {Pod/b: *second}
