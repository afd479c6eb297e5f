steps:
  - apply: ../policy.yaml
    expect:
      Deployment/downloads:
        spec:
          template:
            metadata:
              annotations: {kubernetes.io/ingress-bandwidth: 1G, kubernetes.io/egress-bandwidth: 200M}

  # In each direction, the lowest limit counts.
  - apply:
      apiVersion: network.example.com/v1
      kind: BandwidthPolicy
      metadata: {name: downloads}
      spec: {podLabels: {app: downloads}, ingress: 900M, egress: 1G}
    expect:
      Deployment/downloads:
        spec:
          template:
            metadata:
              annotations: {kubernetes.io/ingress-bandwidth: 900M, kubernetes.io/egress-bandwidth: 200M}

  - patch:
      BandwidthPolicy/downloads: {spec: {podLabels: {app: other}}}
    delete: BandwidthPolicy/default
    expect:
      Deployment/downloads:
        spec:
          template:
            metadata:
              annotations: {kubernetes.io/ingress-bandwidth: null, kubernetes.io/egress-bandwidth: null}
