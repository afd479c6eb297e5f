steps:
  - apply: {apiVersion: bench.example.com/v1, kind: Bench, metadata: {name: a, namespace: team}, spec: {scene: password}}
    error: "Rejected: there is no Secret user"
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: user}, stringData: {name: ada}}
    expect: {Secret/team/login: {stringData: {user: ada}}}
    snapshot: made
  - patch: {Secret/user: {stringData: {name: grace}}}
    expect: {Secret/login: {stringData: {user: grace}}}
    snapshot: renamed
