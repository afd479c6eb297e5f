# Each way of using a ConfigMap is noticed: the failure moves on to the next one that is missing.
steps:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: app, annotations: {reloader.example.com/enabled: "true"}}
      spec:
        selector: {matchLabels: {app: app}}
        template:
          metadata: {labels: {app: app}}
          spec:
            initContainers:
              - {name: init, image: app, envFrom: [{configMapRef: {name: a}}]}
            containers:
              - {name: app, image: app, env: [{name: B, valueFrom: {configMapKeyRef: {name: b, key: b}}}]}
            volumes:
              - {name: c, projected: {sources: [{configMap: {name: c}}]}}
              - {name: d, configMap: {name: d, optional: true}}
    error: the ConfigMap a is missing

  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
    error: the ConfigMap b is missing

  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}
    error: the ConfigMap c is missing

  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}
    expect:
      Deployment/app: {spec: {template: {metadata: {annotations: {}}}}}
