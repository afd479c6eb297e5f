steps:
  - apply: ../plugin.yaml
    snapshot: created

  - apply:
      - apiVersion: v1
        kind: Node
        metadata: {name: a, labels: &selected {kubernetes.io/os: linux, nvidia.com/gpu.present: "true"}}
        status: {capacity: {nvidia.com/gpu: "4"}, allocatable: {nvidia.com/gpu: "3"}}
      - apiVersion: v1
        kind: Node
        metadata: {name: b, labels: *selected}
        status: {capacity: {nvidia.com/gpu: 1k}, allocatable: {nvidia.com/gpu: 1k}}
      - apiVersion: v1
        kind: Node
        metadata: {name: unselected}
        status: {capacity: {nvidia.com/gpu: "8"}, allocatable: {nvidia.com/gpu: "8"}}
    expect:
      DevicePlugin/gpus: {status: {nodes: 2, capacity: 1004, allocatable: 1003}}

  - delete: Node/b
    expect:
      DevicePlugin/gpus: {status: {nodes: 1, capacity: 4, allocatable: 3}}

  - delete: DevicePlugin/gpus
    absent: DaemonSet/kube-system/device-plugin-gpus
