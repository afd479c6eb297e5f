apiVersion: databases.example.com/v1
kind: SampleDB
metadata:
  name: orders
spec:
  version: 16
  storage: 10Gi
  backups:
    schedule: 0 3 * * *
    keep: 7
