steps:
  # The Secret stands for one that the host made earlier, so that the case knows the password and its hash.
  - apply:
      - ../sample.yaml
      - apiVersion: v1
        kind: Secret
        metadata: {name: orders-rabbitmq, labels: {wasmcontroller.dev/managed-by: virtual-host}}
        data: {password: cEBzcy93b3Jk}
    answers:
      GET rabbitmq/vhosts/shop%2Forders: {status: 404}
      GET rabbitmq/users/shop%2Forders: {status: 404}
      GET rabbitmq/permissions/shop%2Forders/shop%2Forders: {status: 404}
      PUT rabbitmq/vhosts/shop%2Forders:
        then:
          GET rabbitmq/vhosts/shop%2Forders: &vhost
            json: {description: Orders and their invoices, tags: [kubernetes-main]}
      PUT rabbitmq/users/shop%2Forders:
        then:
          GET rabbitmq/users/shop%2Forders: &user
            json:
              password_hash: NjQ0Zv6FyN/G00zmLUkNruWL36Kva9Iw+ONb8ccMtnS8fiD1
              hashing_algorithm: rabbit_password_hashing_sha256
              tags: [kubernetes-main]
      PUT rabbitmq/permissions/shop%2Forders/shop%2Forders:
        then:
          GET rabbitmq/permissions/shop%2Forders/shop%2Forders: &permissions
            json: {configure: ".*", write: ".*", read: ".*"}
    requests:
      - PUT rabbitmq/vhosts/shop%2Forders: *vhost
      - PUT rabbitmq/users/shop%2Forders: *user
      - PUT rabbitmq/permissions/shop%2Forders/shop%2Forders: *permissions
    expect:
      VirtualHost/orders: {status: {vhost: shop/orders, conditions: [{type: Ready, status: "True"}]}}
      Secret/orders-rabbitmq:
        stringData: {uri: "amqp://shop%2Forders:p%40ss%2Fword@rabbitmq.rabbitmq.svc:5672/shop%2Forders"}

  - advance: 6m
    requests: []

  # Somebody has changed the user by hand.
  - advance: 6m
    answers:
      GET rabbitmq/users/shop%2Forders: {json: {password_hash: other, tags: [kubernetes-main, administrator]}}
    requests:
      - PUT rabbitmq/users/shop%2Forders: *user

  # An error is not taken for absence, so the VirtualHost stays.
  - delete: VirtualHost/orders
    answers:
      GET rabbitmq/users/shop%2Forders: {status: 500}
    error: RabbitMQ answered 500
    requests: []
    expect:
      VirtualHost/orders: {}

  - answers:
      GET rabbitmq/users/shop%2Forders: *user
      DELETE rabbitmq/users/shop%2Forders: {status: 404}
    requests:
      - DELETE rabbitmq/users/shop%2Forders
      - DELETE rabbitmq/vhosts/shop%2Forders
    absent: [VirtualHost/orders, Secret/orders-rabbitmq]
