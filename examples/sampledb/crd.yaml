apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sampledbs.databases.example.com
spec:
  group: databases.example.com
  scope: Namespaced
  names: {kind: SampleDB, plural: sampledbs, singular: sampledb}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Version, type: integer, jsonPath: .status.version}
        - {name: Last backup, type: date, jsonPath: .status.lastBackupTime}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A PostgreSQL server with one database, and its backups.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # The CronJob NAME-backup may have 52 characters, and the Service must start with a letter.
                name: {type: string, maxLength: 45, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              required: [version]
              properties:
                version:
                  description: PostgreSQL's major version. Raising it stops the server while the data is upgraded.
                  type: integer
                  enum: [15, 16, 17]
                storage:
                  description: The size of the data's volume. An upgrade needs room for a second copy and a dump.
                  type: string
                  pattern: '^[1-9][0-9]{0,5}[MGT]i$'
                  default: 10Gi
                storageClassName:
                  description: The class of both volumes. It counts only when they are made.
                  type: string
                backups:
                  type: object
                  default: {}
                  properties:
                    schedule:
                      description: When to back up, in cron's format and UTC.
                      type: string
                      default: 0 3 * * *
                    keep:
                      description: How many scheduled backups to keep.
                      type: integer
                      minimum: 1
                      maximum: 1000
                      default: 7
                    storage:
                      description: The size of the backups' volume, which outlives the SampleDB.
                      type: string
                      pattern: '^[1-9][0-9]{0,5}[MGT]i$'
                      default: 20Gi
                    finalSnapshot:
                      description: Whether deletion waits for a last backup. It can be turned off during deletion.
                      type: boolean
                      default: true
            status:
              type: object
              properties:
                version:
                  description: The major version that the data is in.
                  type: integer
                lastBackupTime: {type: string, format: date-time}
                finalSnapshot:
                  description: The file on the backups' volume that holds the last snapshot, once it is taken.
                  type: string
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
