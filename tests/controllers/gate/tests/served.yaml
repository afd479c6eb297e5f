steps:
  - user: alice
    apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {counted: "yes"}}}
    expect: {Count/maps: {apiVersion: counts.example.com/v1, count: 1, askedBy: alice}}
    absent: Count/other

  - user: stranger
    absent: Count/maps
    error: "could not get Count maps: not for strangers"
