apiVersion: network.example.com/v1
kind: BandwidthPolicy
metadata:
  name: default
spec:
  ingress: 1G
  egress: 200M
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: downloads
spec:
  selector:
    matchLabels: {app: downloads}
  template:
    metadata:
      labels: {app: downloads}
    spec:
      containers:
        - {name: nginx, image: "nginxinc/nginx-unprivileged:1.28.0-alpine"}
