name: virtual-host
parent:
  apiVersion: rabbitmq.example.com/v1
  kind: VirtualHost
children:
  - {apiVersion: v1, kind: Secret}
endpoints:
  rabbitmq:
    url: http://rabbitmq.rabbitmq.svc:15672/api/
    headers:
      # The base64 of an administrator's USER:PASSWORD.
      Authorization: {secret: rabbitmq-admin, key: basic, prefix: "Basic "}
# RabbitMQ does not tell the host when something is changed by hand.
resync: 5m
deleteGuard: {window: 1m}
module: hook.ts
config:
  # Where applications reach the broker.
  host: rabbitmq.rabbitmq.svc
  port: 5672
  # Marks what this rule made. Give each Kubernetes cluster that shares the broker another.
  ownerTag: kubernetes-main
