apiVersion: mirror.example.com/v1
kind: SecretMirror
metadata:
  name: registry-login
spec:
  source: {namespace: default, name: registry-login}
  namespaceSelector:
    matchLabels: {mirror.example.com/registry-login: "true"}
