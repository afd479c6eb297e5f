# Made from deploy/chart by `cargo xtask manifest`. docs/install.md says how to install and uninstall it.
apiVersion: v1
kind: Namespace
metadata:
  name: wasmcontroller
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wasmcontroller
  namespace: "wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "wasmcontroller:wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "wasmcontroller:wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "wasmcontroller:wasmcontroller"
subjects:
  - kind: ServiceAccount
    name: wasmcontroller
    namespace: "wasmcontroller"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wasmcontroller
  namespace: "wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
rules:
  # Rules, their finalizers and their statuses.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # For rules that have a `serviceAccount`.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wasmcontroller]
    verbs: [get, update]
  # RBAC cannot confine a POST to one name. A leader lists Leases to wait for the shards of an earlier one.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasmcontroller
  namespace: "wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "wasmcontroller"
subjects:
  - kind: ServiceAccount
    name: wasmcontroller
    namespace: "wasmcontroller"
---
apiVersion: v1
kind: Service
metadata:
  name: wasmcontroller-metrics
  namespace: "wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
spec:
  # Each replica has its own figures, so there is nothing to balance.
  clusterIP: None
  selector:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/component: host
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasmcontroller
  namespace: "wasmcontroller"
  labels:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: wasmcontroller
      app.kubernetes.io/component: host
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wasmcontroller
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: host
    spec:
      serviceAccountName: wasmcontroller
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      containers:
        - name: host
          image: "localhost/wasmcontroller:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          args:
            - run
            - --namespace=wasmcontroller
            - --listen=:8080
            # Even one replica overlaps with the next during a rollout.
            - --leader-elect
            - --log-format=text
          env:
            - name: WASMCONTROLLER_CACHE_DIR
              value: /var/cache/wasmcontroller
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          volumeMounts:
            - name: cache
              mountPath: /var/cache/wasmcontroller
      volumes:
        # The host makes a private folder in it for compiled code, and would refuse files that an fsGroup could write.
        - name: cache
          emptyDir: {}
