apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdclusters.etcd.example.com
spec:
  group: etcd.example.com
  scope: Namespaced
  names: {kind: EtcdCluster, plural: etcdclusters, singular: etcdcluster}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Members, type: integer, jsonPath: .status.members}
        - {name: Version, type: string, jsonPath: .spec.version}
        - {name: Updated, type: string, jsonPath: '.status.conditions[?(@.type=="Updated")].status'}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An etcd cluster, with a Pod and a volume for each member.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # The Service NAME-peers may have 63 characters, and must start with a letter.
                name: {type: string, maxLength: 57, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              required: [version]
              properties:
                size:
                  description: How many members there should be. An even number survives no more failures than one fewer.
                  type: integer
                  minimum: 1
                  maximum: 7
                  default: 3
                version:
                  description: The release of etcd, 3.5 or 3.6.
                  type: string
                  maxLength: 8
                  pattern: '^3\.[56]\.[0-9]+$'
                  x-kubernetes-validations:
                    - rule: self.startsWith('3.6.') || oldSelf.startsWith('3.5.')
                      message: etcd 3.5 cannot read the data of 3.6
                storage:
                  description: The size of each new member's volume.
                  type: string
                  pattern: '^[1-9][0-9]{0,5}[MGT]i$'
                  default: 8Gi
            status:
              type: object
              properties:
                endpoint:
                  description: The URL for clients in the same namespace.
                  type: string
                members:
                  description: How many members have joined and are not leaving.
                  type: integer
                readyMembers: {type: integer}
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
