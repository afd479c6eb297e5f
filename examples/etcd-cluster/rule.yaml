name: etcd-cluster
parent:
  apiVersion: etcd.example.com/v1
  kind: EtcdCluster
children:
  - apiVersion: v1
    kind: Pod
    update: RollingRecreate
  - apiVersion: v1
    kind: PersistentVolumeClaim
    setOnce: [spec]
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
endpoints:
  # etcd takes every call by POST. So the hook may read only this one, or `diff` could remove a member.
  member-list:
    url: http://{pod}.{name}-peers.{namespace}.svc:2379/v3/cluster/member/list
    readMethods: [POST]
  membership:
    url: http://{pod}.{name}-peers.{namespace}.svc:2379/v3/cluster/member/
# A member that is lost during an upgrade comes back in the version that it had.
revisionFields: [spec.version]
deleteGuard: {window: 1m}
module: etcd-cluster.wasm
config:
  # The NetworkPolicy admits the host's Pods from here.
  hostNamespace: wasmcontroller
