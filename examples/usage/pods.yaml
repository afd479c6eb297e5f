apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: nginx
      image: nginxinc/nginx-unprivileged:1.28.0-alpine
      resources:
        requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api
spec:
  containers:
    - name: nginx
      image: nginxinc/nginx-unprivileged:1.28.0-alpine
      resources:
        requests: {cpu: "0.05", memory: 0.125Gi}
