# What the program must do, in every language.
now: 2030-01-01T00:00:00Z
steps:
  - apply: objects.yaml
    expect:
      ConfigMap/a:
        data: {digest: ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad}
      Widget/a:
        metadata: {labels: {greeting: abc}}
        status:
          found: [true, true, false]
          listed: [1, 1]
          refusals: [undeclared, invalid]
          hasChild: true
          synced: "True"
          now: 1893456000000
          randomBytes: 16
    events:
      - {type: Normal, reason: Greeted, message: abc}
      - {type: Warning, reason: Warned, message: abc}

  - advance: 60s
    expect:
      Widget/a: {status: {now: 1893456060000}}

  - patch:
      Widget/a: {spec: {mode: reject}}
    error: told to reject
    events: [{reason: Rejected}]

  - patch:
      Widget/a: {spec: {mode: fail}}
    error: told to fail
    events: [{reason: HookFailed}]

  - delete: Widget/a
    absent: [Widget/a, ConfigMap/a]
    events: [{reason: Finalized, message: Deleted}]
