apiVersion: apps/v1
kind: Deployment
metadata:
  name: a
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels:
      app: a
  template:
    metadata:
      labels:
        app: a
    spec:
      containers:
      - image: app:1
        name: app
        resources:
          requests:
            cpu: 0.5
            memory: 1024Mi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: a
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
---
apiVersion: upgrade.example.com/v1
kind: App
metadata:
  labels:
    text-length: "3"
  name: a
  namespace: shop
status:
  conditions:
  - lastTransitionTime: "2030-01-01T00:00:00Z"
    reason: HasText
    status: "True"
    type: Configured
  - lastTransitionTime: "2030-01-01T00:00:00Z"
    message: waiting for Deployment a
    observedGeneration: 1
    reason: WaitingForChildren
    status: "False"
    type: Ready
  - lastTransitionTime: "2030-01-01T00:00:00Z"
    message: ""
    observedGeneration: 1
    reason: Synced
    status: "True"
    type: Synced
  observedGeneration: 1
  text: one
---
apiVersion: v1
data:
  text: one
kind: ConfigMap
metadata:
  name: a-elsewhere
  namespace: shared
---
apiVersion: v1
data:
  text: one
kind: ConfigMap
metadata:
  annotations:
    wasmcontroller.dev/deletion: AfterFinalize
  name: a-after-finalize
  namespace: shop
---
apiVersion: v1
data:
  text: one
kind: ConfigMap
metadata:
  name: a-in-place
  namespace: shop
---
apiVersion: v1
data:
  text: one
kind: ConfigMap
metadata:
  annotations:
    wasmcontroller.dev/deletion: Never
  name: a-never
  namespace: shop
---
apiVersion: v1
data:
  text: one
kind: ConfigMap
metadata:
  annotations:
    wasmcontroller.dev/update: OnDelete
  name: a-on-delete
  namespace: shop
---
apiVersion: v1
data:
  text: one
kind: ConfigMap
metadata:
  annotations:
    wasmcontroller.dev/update: Recreate
  name: a-recreate
  namespace: shop
---
apiVersion: v1
data:
  licence: bm90LWEtcmVhbC1rZXk=
  password: MTMyLTIwNy0zMi0xMjItMTU4LTUyLTctNTc=
  text: b25l
kind: Secret
metadata:
  name: a
  namespace: shop
---
apiVersion: v1
kind: Service
metadata:
  name: a
  namespace: shop
spec:
  ports:
  - port: 80
  selector:
    app: a
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  name: a
  namespace: shop
