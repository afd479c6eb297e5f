apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deviceplugins.devices.example.com
spec:
  group: devices.example.com
  scope: Cluster
  names: {kind: DevicePlugin, plural: deviceplugins, singular: deviceplugin}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Resource, type: string, jsonPath: .status.resource}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Allocatable, type: integer, jsonPath: .status.allocatable}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A vendor's device plugin, on the nodes that have its devices.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # It is a label's value on the Pods, and with a prefix the DaemonSet's name.
                name: {type: string, maxLength: 49}
            spec:
              type: object
              required: [vendor]
              properties:
                vendor:
                  description: One of the vendors in the rule's config.
                  type: string
                  maxLength: 63
                nodeSelector:
                  description: The labels of the nodes to run on. Without it, all Linux nodes.
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                resource:
                  description: The extended resource that the plugin advertises.
                  type: string
                nodes:
                  description: How many of the selected nodes have any of it.
                  type: integer
                capacity:
                  description: The sum of those nodes' devices.
                  type: integer
                  format: int64
                allocatable:
                  description: The healthy ones among them, in use or not.
                  type: integer
                  format: int64
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", "Unknown"]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
