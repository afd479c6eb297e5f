apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: caches.caches.example.com
spec:
  group: caches.example.com
  scope: Namespaced
  names: {kind: Cache, plural: caches, singular: cache}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Memory, type: string, jsonPath: .spec.memory}
        - {name: Eviction, type: string, jsonPath: .spec.eviction}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Valkey server that keeps nothing on disk.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [memory, eviction]
              properties:
                memory:
                  description: How much it holds, such as 256Mi. The default is the rule's.
                  type: string
                  pattern: '^[1-9][0-9]{0,5}Mi$'
                eviction:
                  description: Which keys go when it is full. With None, writes fail instead. The default is LRU.
                  type: string
                  enum: [LRU, LFU, None]
            status: &status
              type: object
              properties:
                address: {type: string}
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
    - name: v1alpha1
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: A Valkey server that keeps nothing on disk.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [memoryMiB, maxmemoryPolicy]
              properties:
                memoryMiB: {type: integer, minimum: 1, maximum: 999999}
                maxmemoryPolicy: {type: string, enum: [allkeys-lru, allkeys-lfu, noeviction]}
            status: *status
