apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretmirrors.mirror.example.com
spec:
  group: mirror.example.com
  scope: Cluster
  names: {kind: SecretMirror, plural: secretmirrors, singular: secretmirror}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: From, type: string, jsonPath: .spec.source.namespace}
        - {name: Secret, type: string, jsonPath: .spec.source.name}
        - {name: Namespaces, type: integer, jsonPath: .status.namespaces}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Copies of one Secret, in every namespace that a selector matches.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [source, namespaceSelector]
              properties:
                source:
                  description: The Secret. It must have the label mirror.example.com/source=true.
                  type: object
                  required: [namespace, name]
                  properties:
                    namespace: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                    name: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'}
                namespaceSelector:
                  description: The namespaces that get a copy. An empty selector matches all.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
            status:
              type: object
              properties:
                namespaces:
                  description: How many namespaces should have a copy.
                  type: integer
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
