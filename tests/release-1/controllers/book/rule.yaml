name: book
parent: {apiVersion: upgrade.example.com/v1, kind: Book}
children:
  - {apiVersion: v1, kind: ConfigMap}
module: hook.js
limits: {timeout: 60s}
deleteGuard: {count: 1}
