steps:
  - apply: ../cluster.yaml

  # An earlier join has left a learner behind, and etcd allows only one.
  - patch:
      Pod/store-0:
        status: {conditions: [{type: Ready, status: "True"}]}
    answers:
      POST member-list/:
        json:
          members:
            - &zero {ID: "10", peerURLs: ["http://store-0.store-peers.default.svc:2380"]}
            - {ID: "12", peerURLs: ["http://store-2.store-peers.default.svc:2380"], isLearner: true}
      POST membership/add:
        then:
          POST member-list/:
            json:
              members: [*zero, {ID: "11", peerURLs: ["http://store-1.store-peers.default.svc:2380"], isLearner: true}]
    requests:
      - POST membership/remove: {json: {ID: "12"}}
      - POST membership/add

  # The member never starts, but etcd knows of it, so it has to leave. An error is not taken for an empty list.
  - patch:
      EtcdCluster/store: {spec: {size: 1}}
    answers:
      POST member-list/: {status: 503}
    error: store-0 answered 503
    requests: []
    expect:
      PersistentVolumeClaim/store-1: {}

  # Somebody removes it between the read and the request.
  - answers:
      POST member-list/:
        json:
          members: [*zero, {ID: "11", peerURLs: ["http://store-1.store-peers.default.svc:2380"], isLearner: true}]
      POST membership/remove: {status: 404, then: {POST member-list/: {json: {members: [*zero]}}}}
    requests:
      - POST membership/remove: {json: {ID: "11"}}
    expect:
      EtcdCluster/store: {status: {members: 1, conditions: [{type: Ready, status: "True"}]}}
    absent: [Pod/store-1, PersistentVolumeClaim/store-1]
