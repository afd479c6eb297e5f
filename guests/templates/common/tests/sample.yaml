# Each step changes something, lets the controller settle, and checks the result.
steps:
  - apply: ../sample.yaml
    expect:
      Deployment/sample:
        spec: {replicas: 2}
      Placeholder/sample:
        status: {readyReplicas: 0, conditions: [{type: Ready, status: "False"}]}

  # No Pod runs in a test, so the case says what the Deployment would report.
  - patch:
      Deployment/sample:
        status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}
    expect:
      Placeholder/sample:
        status: {readyReplicas: 2, conditions: [{type: Ready, status: "True"}]}

  - patch:
      Placeholder/sample:
        spec: {replicas: 3}
    expect:
      Deployment/sample:
        spec: {replicas: 3}

  - delete: Placeholder/sample
    absent: Deployment/sample
