apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: payments}
  annotations: {policy.example.com/required-labels: "team, tier"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
  labels: {tier: frontend}
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - {name: nginx, image: "nginxinc/nginx-unprivileged:1.28.0-alpine"}
