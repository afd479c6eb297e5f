steps:
  - apply: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
    absent: ConfigMap/shop/welcome
  - patch: {Namespace/shop: {metadata: {labels: {team: web}}}}
    advance: 2h30m
    expect:
      Namespace/shop: {metadata: {labels: {hour: "2"}}}
    snapshot: selected
  - patch: {Namespace/shop: {metadata: {labels: {team: data}}}}
    expect:
      Namespace/shop: {metadata: {labels: {team: data, hour: null}, finalizers: []}}
    absent: ConfigMap/shop/welcome
  - patch: {Namespace/shop: {metadata: {labels: {team: web}}}}
  - delete: Namespace/shop
    absent: [Namespace/shop, ConfigMap/shop/welcome]
