# The rule's version is not the stored one, and only the stored one has a default.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gates.gates.example.com
spec:
  group: gates.example.com
  scope: Namespaced
  names: {kind: Gate, plural: gates}
  versions:
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [owner]
              properties:
                owner: {type: string, maxLength: 10}
                width: {type: integer}
                colour: {type: string}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                owner: {type: string}
                size: {type: object, properties: {width: {type: integer, maximum: 50}}}
                colour: {type: string, default: grey}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
