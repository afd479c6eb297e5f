apiVersion: example.com/v1
kind: "Placeholder"
metadata:
  name: sample
  namespace: default
spec:
  image: nginxinc/nginx-unprivileged:1.28.0-alpine
  replicas: 2
