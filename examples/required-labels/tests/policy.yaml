steps:
  - apply: ../shop.yaml
    warnings: []
    expect:
      Deployment/checkout: {metadata: {labels: {team: payments, tier: frontend}}}

  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: cart}
      spec: &spec
        selector: {matchLabels: {app: cart}}
        template:
          metadata: {labels: {app: cart}}
          spec: {containers: [{name: cart, image: cart}]}
    error: "metadata.labels[tier]: is required in the namespace shop"
    absent: Deployment/cart

  # A Deployment's own label counts before its namespace's.
  - apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, labels: {team: web, tier: api}}, spec: *spec}
    expect:
      Deployment/cart: {metadata: {labels: {team: web}}}

  - patch:
      Deployment/checkout: {metadata: {labels: {team: null}}}
    error: "metadata.labels[team]: is required"

  # A label that is asked for later is only a warning for the Deployments that exist.
  - patch:
      Namespace/shop: {metadata: {annotations: {policy.example.com/required-labels: "team, tier, owner"}}}
  - patch:
      Deployment/checkout: {spec: {replicas: 2}}
    warnings: the label owner is required

  # Other namespaces ask for nothing.
  - apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: default}, spec: *spec}
    expect:
      Deployment/default/cart: {metadata: {labels: null}}
