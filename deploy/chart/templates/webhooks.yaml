{{- $webhooks := include "wasmcontroller.webhooks" . | fromYaml -}}
{{- if $webhooks.enabled }}
{{- $name := printf "wasmcontroller:%s:host:webhooks" .Release.Namespace }}
apiVersion: v1
kind: Service
metadata:
  name: wasmcontroller-webhooks
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/component: host
  ports:
    - name: https
      port: 443
      targetPort: {{ $webhooks.port }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wasmcontroller
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: wasmcontroller
      app.kubernetes.io/component: host
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wasmcontroller-webhooks
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [wasmcontroller-ca]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasmcontroller-webhooks
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
{{ include "wasmcontroller.binding" (dict "kind" "Role" "role" "wasmcontroller-webhooks" "account" "wasmcontroller" "namespace" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
rules:
  {{- include "wasmcontroller.admissionRule" (dict "namespace" .Release.Namespace "verbs" "[get, create, patch, delete]") | nindent 2 }}
  {{- if $webhooks.allowApi }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
{{ include "wasmcontroller.binding" (dict "kind" "ClusterRole" "role" $name "account" "wasmcontroller" "namespace" .Release.Namespace) }}
{{- if $webhooks.allowApi }}
---
# Lets the host read which certificate the API server's front proxy has.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: kube-system
  labels:
    {{- include "wasmcontroller.labels" . | nindent 4 }}
{{ include "wasmcontroller.binding" (dict "kind" "Role" "role" "extension-apiserver-authentication-reader" "account" "wasmcontroller" "namespace" .Release.Namespace) }}
{{- end }}
{{- end }}
