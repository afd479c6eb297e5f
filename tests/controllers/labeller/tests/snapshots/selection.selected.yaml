apiVersion: v1
kind: ConfigMap
metadata:
  name: welcome
  namespace: shop
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    hour: "2"
  name: shop
