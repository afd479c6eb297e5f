# Every member gives the same answers here. The ids are too large for a float, as etcd's are.
steps:
  - apply: ../cluster.yaml
    expect:
      Pod/store-0: {}
      ConfigMap/store-bootstrap: {data: {ETCD_INITIAL_CLUSTER_STATE: new}}
    absent: Pod/store-1

  - patch:
      Pod/store-0: &ready
        status: {conditions: [{type: Ready, status: "True"}]}
    answers:
      POST member-list/:
        json:
          members: [&zero {ID: "18446744073709551610", peerURLs: ["http://store-0.store-peers.default.svc:2380"]}]
      POST membership/add:
        then:
          POST member-list/:
            json:
              members:
                - *zero
                - {ID: "18446744073709551611", peerURLs: ["http://store-1.store-peers.default.svc:2380"], isLearner: true}
    requests:
      - POST membership/add: {json: {peerURLs: ["http://store-1.store-peers.default.svc:2380"], isLearner: true}}
    expect:
      ConfigMap/store-bootstrap: {data: {ETCD_INITIAL_CLUSTER_STATE: existing}}
    absent: Pod/store-2

  - patch:
      Pod/store-1: *ready
    answers:
      POST membership/promote:
        then:
          POST member-list/: &two-members
            json:
              members:
                - *zero
                - &one {ID: "18446744073709551611", peerURLs: ["http://store-1.store-peers.default.svc:2380"]}
      POST membership/add:
        then:
          POST member-list/:
            json:
              members:
                - *zero
                - *one
                - {ID: "18446744073709551612", peerURLs: ["http://store-2.store-peers.default.svc:2380"], isLearner: true}
    requests:
      - POST membership/promote: {json: {ID: "18446744073709551611"}}
      - POST membership/add: {json: {peerURLs: ["http://store-2.store-peers.default.svc:2380"], isLearner: true}}
    events: [{reason: MemberJoined, message: store-1}]

  - patch:
      Pod/store-2: *ready
    answers:
      POST membership/promote:
        then:
          POST member-list/:
            json:
              members:
                - *zero
                - *one
                - {ID: "18446744073709551612", peerURLs: ["http://store-2.store-peers.default.svc:2380"]}
    requests:
      - POST membership/promote: {json: {ID: "18446744073709551612"}}
    expect:
      EtcdCluster/store: {status: {members: 3, conditions: [{type: Ready, status: "True"}]}}

  # The upgrade comes before the resize.
  - patch:
      EtcdCluster/store: {spec: {version: 3.6.4, size: 2}}
    requests: []
    expect:
      Pod/store-0: &new {metadata: {labels: {app.kubernetes.io/version: 3.6.4}}}
      Pod/store-1: {metadata: {labels: {app.kubernetes.io/version: 3.5.21}}}

  - patch:
      Pod/store-0: *ready
    requests: []
    expect:
      Pod/store-1: *new

  # The Pod and the claim stay while etcd refuses.
  - patch:
      Pod/store-1: *ready
    answers:
      POST membership/remove: {status: 503, json: {message: "etcdserver: unhealthy cluster"}}
    error: "503"
    expect:
      Pod/store-2: {}
      PersistentVolumeClaim/store-2: {}

  - answers:
      POST membership/remove: {then: {POST member-list/: *two-members}}
    requests:
      - POST membership/remove: {json: {ID: "18446744073709551612"}}
    events: [{reason: MemberLeft, message: store-2}]
    expect:
      EtcdCluster/store: {status: {members: 2, conditions: [{type: Ready, status: "True"}]}}
    absent: [Pod/store-2, PersistentVolumeClaim/store-2]
