apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: benches.bench.example.com}
spec:
  group: bench.example.com
  scope: Namespaced
  names: {kind: Bench, plural: benches}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: "self.size <= 10", message: it is too large}
              properties:
                scene: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: it is immutable}]}
                size: {type: integer, default: 1}
                text: {type: string, default: first}
                port: {x-kubernetes-int-or-string: true}
                children: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
            status:
              type: object
              properties:
                note: {type: string}
                count: {type: integer}
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type]
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {type: {type: string}}
