steps:
  - absent: Usage/pods

  - apply: ../pods.yaml
    expect:
      Usage/pods: {status: {pods: 2, requests: {cpu: 150m, memory: 192Mi}}}
    absent: Usage/other

  # A sidecar counts, and an init container that ends does not.
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: report, namespace: batch}
      spec:
        initContainers:
          - {name: fetch, image: fetch, resources: {requests: {cpu: "1"}}}
          - {name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 10m}}}
        containers:
          - {name: report, image: report, resources: {requests: {cpu: "2"}}}
    expect:
      Usage/batch/pods: {status: {pods: 1, requests: {cpu: 2010m, memory: 0Mi}}}
      Usage/pods: {status: {pods: 2}}

  - patch:
      Pod/api: {status: {phase: Succeeded}}
    expect:
      Usage/pods: {status: {pods: 1, requests: {cpu: 100m, memory: 64Mi}}}
