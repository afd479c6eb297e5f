apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
data:
  default.conf: |
    server {
      listen 8080;
      return 200 "hello\n";
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  annotations: {reloader.example.com/enabled: "true"}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: nginx
          image: nginxinc/nginx-unprivileged:1.28.0-alpine
          volumeMounts: [{name: config, mountPath: /etc/nginx/conf.d}]
      volumes:
        - name: config
          configMap: {name: greeter}
