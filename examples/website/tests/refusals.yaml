steps:
  - apply:
      apiVersion: extensions.example.com/v1
      kind: Website
      metadata: {name: local}
      spec: {gitRepo: /etc}
    error: spec.gitRepo
    absent: Website/local

  - apply:
      - apiVersion: v1
        kind: Service
        metadata: {name: blog}
        spec: {ports: [{port: 5432}]}
      - ../website.yaml
    error: Service default/blog exists and is left alone
    events: [{type: Warning, reason: NameTaken}]
    expect:
      Service/blog:
        spec: {ports: [{port: 5432}]}

  - delete: Service/blog
    expect:
      Service/blog:
        spec: {ports: [{port: 80}]}
