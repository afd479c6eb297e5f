steps:
  - apply: ../cluster.yaml
    expect:
      Pod/store-0: {}
    absent: Pod/store-1

  - patch:
      Pod/store-0: &ready
        status: {conditions: [{type: Ready, status: "True"}]}
    expect:
      Job/store-join-1: {}
    absent: Pod/store-2

  - patch:
      Pod/store-1: *ready
      Job/store-join-1:
        status: &complete
          startTime: "2026-01-01T00:00:00Z"
          completionTime: "2026-01-01T00:01:00Z"
          conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
    events: [{reason: MemberJoined, message: store-1}]

  - patch:
      Pod/store-2: *ready
      Job/store-join-2: {status: *complete}
    expect:
      EtcdCluster/store: {status: {members: 3, conditions: [{type: Ready, status: "True"}]}}

  # The upgrade comes before the resize.
  - patch:
      EtcdCluster/store: {spec: {version: 3.6.4, size: 2}}
    expect:
      Pod/store-0: &new {metadata: {labels: {app.kubernetes.io/version: 3.6.4}}}
      Pod/store-1: {metadata: {labels: {app.kubernetes.io/version: 3.5.21}}}
    absent: Job/store-leave-2

  - patch:
      Pod/store-0: *ready
    expect:
      Pod/store-1: *new
    absent: Job/store-leave-2

  - patch:
      Pod/store-1: *ready
    expect:
      Job/store-leave-2: {}
      Pod/store-2: {}

  - patch:
      Job/store-leave-2: {status: *complete}
    expect:
      EtcdCluster/store: {status: {members: 2, conditions: [{type: Ready, status: "True"}]}}
    absent: [Pod/store-2, PersistentVolumeClaim/store-2, Job/store-leave-2]
