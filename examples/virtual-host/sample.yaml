apiVersion: rabbitmq.example.com/v1
kind: VirtualHost
metadata:
  name: orders
  namespace: shop
spec:
  description: Orders and their invoices
