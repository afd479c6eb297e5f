steps:
  - apply: ../website.yaml
    snapshot: created

  - patch:
      Deployment/blog:
        status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
    expect:
      Website/blog:
        status:
          url: http://blog.default.svc
          readyReplicas: 1
          conditions: [{type: Ready, status: "True"}]

  - patch:
      Website/blog:
        spec: {replicas: 3}
    expect:
      Deployment/blog:
        spec: {replicas: 3}
      Website/blog:
        status:
          observedGeneration: 2
          conditions: [{type: Ready, status: "False", message: waiting for Deployment blog}]

  - delete: Website/blog
    absent: [Deployment/blog, Service/blog]
