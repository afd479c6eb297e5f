{{- $tenants := include "wasmcontroller.tenants" . | fromYaml -}}
{{- if $tenants.namespaceSelector }}
{{- $name := printf "wasmcontroller:%s:host:tenants" .Release.Namespace }}
{{- /* RBAC cannot follow a label, so the host has these rights in the other namespaces too. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Tenants' rules, their finalizers and their statuses.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- include "wasmcontroller.tenantAccountRule" . | nindent 2 }}
  {{- range $tenants.parents }}
  {{- $parts := splitList "." . }}
  - apiGroups: [{{ rest $parts | join "." | quote }}]
    resources: [{{ first $parts | quote }}]
    verbs: [list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
{{ include "wasmcontroller.binding" (dict "kind" "ClusterRole" "role" $name "account" "wasmcontroller" "namespace" .Release.Namespace) }}
{{- end }}
