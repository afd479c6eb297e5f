image:
  # In a checkout, this is the name that `cargo xtask image` gives. Load that image onto the nodes, or push it to a
  # registry and name that here.
  repository: localhost/wasmcontroller
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# One leads, and the others stand by, unless there are shards.
replicas: 1
# Divides the parents into this many shards, up to 64, of which each replica runs its share. 0 is no sharding.
shards: 0
# Refuses a rule that has no `serviceAccount`.
requireServiceAccount: false
# cosign's public keys, in PEM. With any, an oci:// module must be signed with one of them.
verifyKeys: []
# Also refuses every module that is not in a registry, scripts included.
requireSigned: false
# The hosts that rules' endpoints may reach, such as dns.example.com or "*.svc:2379".
allowHttp: []
tenants:
  # The Namespaces that match this label selector, such as wasmcontroller.dev/tenant=true, may have rules of their own.
  # It lets the host read and write the ConfigMaps of every namespace.
  namespaceSelector: ""
  # As `allowHttp`, for tenants' rules.
  allowHttp: []
  # The resources that tenants' rules put finalizers on, such as websites.example.com. The host may then list and patch
  # them everywhere, to remove those finalizers from a namespace that is deleted.
  parents: []
webhooks:
  # For rules with `admission` or `conversion`. It adds a Service, the rights to register it, a PodDisruptionBudget, and
  # a second replica if `replicas` is 1.
  enabled: false
  # Also for rules with `api`. While no replica answers for one, no namespace in the cluster can be deleted.
  allowApi: false
  # The API server must be able to reach the Pods on this port.
  port: 9443
# Read-only and cluster-wide. Without it the host needs only a Role, and polls for its rules' kinds.
watchCRDs: true
# text or json.
logFormat: text
# Serves /healthz, /readyz and /metrics.
port: 8080
# Further flags for `wasmcontroller run`, such as --allow-registry=registry.example.com/team.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For all three, such as the `release` label by which your Prometheus selects them.
  labels: {}
  # Where your team reads docs/troubleshooting.md. Each alert links to its entry there.
  runbookUrl: docs/troubleshooting.md

# The memory limit is 2Gi, unless you set a limit or another request for memory. docs/operations.md says how to size them.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
