steps:
  - apply: ../sample.yaml
    answers:
      GET rabbitmq/vhosts/shop%2Forders: {json: {description: Made by hand, tags: []}}
      GET rabbitmq/users/shop%2Forders: {status: 404}
    error: without the tag kubernetes-main
    requests: []
    absent: Secret/orders-rabbitmq

  - delete: VirtualHost/orders
    requests: []
    absent: VirtualHost/orders
