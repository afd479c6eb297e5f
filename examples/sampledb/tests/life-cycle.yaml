steps:
  - apply: ../sampledb.yaml
    expect:
      PersistentVolumeClaim/orders-data: {spec: {resources: {requests: {storage: 10Gi}}}}
      Secret/orders-app: {stringData: {host: orders.default.svc, database: app, username: app}}
      StatefulSet/orders: {spec: {replicas: 1}}
    absent: [Job/orders-set-up, CronJob/orders-backup]

  - patch:
      StatefulSet/orders: &running
        status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1}
    expect:
      Job/orders-set-up: {}
    absent: CronJob/orders-backup

  - patch:
      Job/orders-set-up:
        status: &complete
          startTime: "2026-01-01T00:00:00Z"
          completionTime: "2026-01-01T00:01:00Z"
          conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
    expect:
      CronJob/orders-backup: {spec: {schedule: 0 3 * * *}}
      SampleDB/orders: {status: {version: 16, conditions: [{type: Ready, status: "True"}]}}

  # The upgrade waits for the server's Pod to go.
  - patch:
      SampleDB/orders: {spec: {version: 17}}
    expect:
      StatefulSet/orders: {spec: {replicas: 0}}
    absent: Job/orders-upgrade-17

  - patch:
      StatefulSet/orders:
        status: {replicas: 0, updatedReplicas: 0, readyReplicas: 0}
    expect:
      Job/orders-upgrade-17: {}

  - patch:
      Job/orders-upgrade-17: {status: *complete}
    events: [{reason: Upgraded, message: from version 16 to 17}]
    expect:
      StatefulSet/orders:
        spec: {replicas: 1, template: {spec: {containers: [{env: [{name: PGDATA, value: /data/17}]}]}}}
    absent: Job/orders-upgrade-17

  - patch:
      StatefulSet/orders: *running
    delete: SampleDB/orders
    expect:
      Job/orders-snapshot: {}
      PersistentVolumeClaim/orders-data: {metadata: {deletionTimestamp: null}}

  - patch:
      Job/orders-snapshot: {status: *complete}
    expect:
      PersistentVolumeClaim/orders-backups: {metadata: {deletionTimestamp: null}}
    absent: [SampleDB/orders, StatefulSet/orders, PersistentVolumeClaim/orders-data]
