{{- /* The host's own needs. `wasmcontroller rbac` prints each controller's. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wasmcontroller
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wasmcontroller
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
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
  {{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "wasmcontroller" }}
  {{- if or .Values.shards (toJson $running.spec | contains "--shards=") }}
  # Each shard and each replica has a Lease, and a replica's has a random name. The upgrade that turns sharding off
  # leaves these rights, since the old Pods hold the shards until a new one leads.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasmcontroller
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
{{ include "wasmcontroller.binding" (dict "kind" "Role" "role" "wasmcontroller" "account" "wasmcontroller" "namespace" .Release.Namespace) }}
{{- if .Values.watchCRDs }}
{{- $name := printf "wasmcontroller:%s" .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
{{ include "wasmcontroller.binding" (dict "kind" "ClusterRole" "role" $name "account" "wasmcontroller" "namespace" .Release.Namespace) }}
{{- end }}
