apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualhosts.rabbitmq.example.com
spec:
  group: rabbitmq.example.com
  scope: Namespaced
  names: {kind: VirtualHost, plural: virtualhosts, singular: virtualhost}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Vhost, type: string, jsonPath: .status.vhost}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A virtual host on a shared RabbitMQ, and a user for it.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # In AMQP, the virtual host NAMESPACE/NAME may have 255 bytes.
                name: {type: string, maxLength: 191}
            spec:
              type: object
              properties:
                description:
                  description: Shown to the broker's administrators.
                  type: string
                  maxLength: 200
                  default: ""
                permissions:
                  description: Regular expressions for the queues and exchanges that the user may use.
                  type: object
                  default: {}
                  properties:
                    configure: {type: string, maxLength: 200, default: ".*"}
                    write: {type: string, maxLength: 200, default: ".*"}
                    read: {type: string, maxLength: 200, default: ".*"}
            status:
              type: object
              properties:
                vhost:
                  description: The name in RabbitMQ of the virtual host, and of its user.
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
