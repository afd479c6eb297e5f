steps:
  - apply:
      - apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: &wanted {mirror.example.com/registry-login: "true"}}
      - {apiVersion: v1, kind: Namespace, metadata: {name: wasmcontroller, labels: *wanted}}
      - {apiVersion: v1, kind: Namespace, metadata: {name: blog}}
      - {apiVersion: v1, kind: Secret, metadata: {name: registry-login, namespace: default}, stringData: {token: one}}
      - ../mirror.yaml
    expect:
      SecretMirror/registry-login: {status: {conditions: [{type: Ready, reason: NoSource}]}}
    absent: Secret/shop/registry-login

  - patch:
      Secret/default/registry-login: {metadata: {labels: {mirror.example.com/source: "true"}}}
    expect:
      Secret/shop/registry-login: {stringData: {token: one}}
    absent: [Secret/blog/registry-login, Secret/wasmcontroller/registry-login]

  - patch:
      Secret/default/registry-login: {data: {token: dHdv}}
      Namespace/blog: {metadata: {labels: *wanted}}
      Namespace/shop: {metadata: {labels: {mirror.example.com/registry-login: null}}}
    expect:
      Secret/blog/registry-login: {stringData: {token: two}}
    absent: Secret/shop/registry-login

  - delete: Secret/default/registry-login
    absent: Secret/blog/registry-login
