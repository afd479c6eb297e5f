steps:
  - apply: ../website.yaml

  # What the hook sets is put back, and what others add stays.
  - patch:
      Deployment/blog:
        metadata: {labels: {team: web}}
        spec: {replicas: 5}
    delete: Service/blog
    expect:
      Deployment/blog:
        metadata: {labels: {team: web}}
        spec: {replicas: 1}
      Service/blog:
        spec: {ports: [{port: 80}]}
