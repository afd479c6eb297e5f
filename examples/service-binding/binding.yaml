apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {bindings.example.com/shared: "true"}
---
apiVersion: bindings.example.com/v1
kind: ServiceBinding
metadata:
  name: orders-db
  namespace: shop
spec:
  service: shared
