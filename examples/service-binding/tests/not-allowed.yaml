steps:
  - apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: visitors}}
      - apiVersion: bindings.example.com/v1
        kind: ServiceBinding
        metadata: {name: db, namespace: visitors}
        spec: {service: shared}
    error: needs the label bindings.example.com/shared=true
    absent: Secret/db
