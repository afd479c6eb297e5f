apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bandwidthpolicies.network.example.com
spec:
  group: network.example.com
  scope: Namespaced
  names: {kind: BandwidthPolicy, plural: bandwidthpolicies, singular: bandwidthpolicy}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Ingress, type: string, jsonPath: .spec.ingress}
        - {name: Egress, type: string, jsonPath: .spec.egress}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Limits on the traffic of each Pod of this namespace's Deployments.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                podLabels:
                  description: Only Pods that have all of these labels are limited.
                  type: object
                  additionalProperties: {type: string}
                ingress:
                  description: Bits a second into each Pod, such as 500k, 10M or 1G.
                  type: string
                  pattern: '^[1-9][0-9]{0,5}[kMG]$'
                egress:
                  description: Bits a second out of each Pod.
                  type: string
                  pattern: '^[1-9][0-9]{0,5}[kMG]$'
