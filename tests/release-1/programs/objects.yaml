{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, namespace: shop}, spec: {mode: work}}
---
{apiVersion: v1, kind: Secret, metadata: {name: near, namespace: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: far, namespace: other, labels: {app: dns}}}
