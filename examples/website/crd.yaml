apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.extensions.example.com
spec:
  group: extensions.example.com
  scope: Namespaced
  names: {kind: Website, plural: websites, singular: website}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: URL, type: string, jsonPath: .status.url}
        - {name: Replicas, type: integer, jsonPath: .status.readyReplicas}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Git repository, served over HTTP.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # The Service has the same name, and this is the rule for a Service's.
                name: {type: string, maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              required: [gitRepo]
              properties:
                gitRepo:
                  description: The repository's HTTP or HTTPS URL. Its default branch is served.
                  type: string
                  maxLength: 2048
                  pattern: '^https?://\S+$'
                replicas:
                  description: How many copies serve the site.
                  type: integer
                  format: int32
                  minimum: 0
                  default: 1
            status:
              type: object
              properties:
                url:
                  description: Where the site is served, inside the cluster.
                  type: string
                readyReplicas: {type: integer, format: int32}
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
