steps:
  - apply: ../cluster.yaml

  - patch:
      Pod/store-0:
        status: {conditions: [{type: Ready, status: "True"}]}
    expect:
      Job/store-join-1: {}

  # The member never starts, but etcd may know of it, so it has to leave.
  - patch:
      EtcdCluster/store: {spec: {size: 1}}
    expect:
      Job/store-leave-1: {}
    absent: Job/store-join-1

  - patch:
      Job/store-leave-1:
        status: &complete
          startTime: "2026-01-01T00:00:00Z"
          completionTime: "2026-01-01T00:01:00Z"
          conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
    expect:
      EtcdCluster/store: {status: {members: 1, conditions: [{type: Ready, status: "True"}]}}
    absent: [Pod/store-1, PersistentVolumeClaim/store-1]
