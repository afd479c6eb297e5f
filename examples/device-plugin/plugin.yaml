apiVersion: devices.example.com/v1
kind: DevicePlugin
metadata:
  name: gpus
spec:
  vendor: nvidia
  nodeSelector: {nvidia.com/gpu.present: "true"}
