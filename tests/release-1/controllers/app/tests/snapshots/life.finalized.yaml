apiVersion: v1
data:
  text: three
kind: ConfigMap
metadata:
  annotations:
    wasmcontroller.dev/deletion: Never
  name: a-never
  namespace: shop
