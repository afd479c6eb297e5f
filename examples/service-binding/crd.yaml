apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicebindings.bindings.example.com
spec:
  group: bindings.example.com
  scope: Namespaced
  names: {kind: ServiceBinding, plural: servicebindings, singular: servicebinding}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Service, type: string, jsonPath: .spec.service}
        - {name: Secret, type: string, jsonPath: .status.binding.name}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A database and a login on a shared PostgreSQL server.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [service]
              properties:
                service:
                  description: One of the servers that the platform offers.
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a binding cannot move to another service}
                connectionLimit:
                  description: How many connections the login may have open.
                  type: integer
                  minimum: 1
                  maximum: 100
                  default: 10
            status:
              type: object
              properties:
                binding:
                  description: The Secret that holds the credentials, once they work.
                  type: object
                  properties:
                    name: {type: string}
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
