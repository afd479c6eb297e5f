steps:
  - apply: ../sampledb.yaml

  - patch:
      SampleDB/orders: {spec: {version: 15}}
    error: cannot go back to 15

  # A server that never becomes ready cannot be dumped, so its deletion waits until the snapshot is waived.
  - delete: SampleDB/orders
    expect:
      SampleDB/orders: {status: {conditions: [{type: Ready, message: waiting for StatefulSet orders}]}}

  - patch:
      SampleDB/orders: {spec: {backups: {finalSnapshot: false}}}
    absent: [SampleDB/orders, PersistentVolumeClaim/orders-data]
