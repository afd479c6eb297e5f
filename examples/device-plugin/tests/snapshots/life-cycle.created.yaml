apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/instance: gpus
    app.kubernetes.io/name: device-plugin
  name: device-plugin-gpus
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: gpus
      app.kubernetes.io/name: device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: gpus
        app.kubernetes.io/name: device-plugin
    spec:
      automountServiceAccountToken: false
      containers:
      - image: nvcr.io/nvidia/k8s-device-plugin:v0.17.4
        name: plugin
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - mountPath: /var/lib/kubelet/device-plugins
          name: sockets
      nodeSelector:
        kubernetes.io/os: linux
        nvidia.com/gpu.present: "true"
      priorityClassName: system-node-critical
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - hostPath:
          path: /var/lib/kubelet/device-plugins
          type: Directory
        name: sockets
---
apiVersion: devices.example.com/v1
kind: DevicePlugin
metadata:
  name: gpus
status:
  allocatable: 0
  capacity: 0
  conditions:
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: waiting for DaemonSet kube-system/device-plugin-gpus
    observedGeneration: 1
    reason: WaitingForChildren
    status: "False"
    type: Ready
  - lastTransitionTime: "2026-01-01T00:00:00Z"
    message: ""
    observedGeneration: 1
    reason: Synced
    status: "True"
    type: Synced
  nodes: 0
  observedGeneration: 1
  resource: nvidia.com/gpu
