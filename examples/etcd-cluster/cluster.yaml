apiVersion: etcd.example.com/v1
kind: EtcdCluster
metadata:
  name: store
spec:
  size: 3
  version: 3.5.21
