{{- /*
Removes the webhooks and finalizers that the host leaves. It runs after the deletion, since a host that still ran would put them
back. The host's account has gone by then, but bindings name an account whether it exists or not, so impersonating it
still reaches the parents.
*/ -}}
{{- $webhooks := include "wasmcontroller.webhooks" . | fromYaml -}}
{{- $tenants := include "wasmcontroller.tenants" . | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wasmcontroller.uninstallHook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wasmcontroller.uninstallHook" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  {{- if $webhooks.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [wasmcontroller-ca]
    verbs: [get, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wasmcontroller.uninstallHook" . | nindent 2 }}
{{ include "wasmcontroller.binding" (dict "kind" "Role" "role" "wasmcontroller-uninstall" "account" "wasmcontroller-uninstall" "namespace" .Release.Namespace) }}
{{- if or $webhooks.enabled $tenants.namespaceSelector }}
{{- $name := printf "wasmcontroller:%s:host:uninstall" .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  {{- include "wasmcontroller.uninstallAnnotations" . | nindent 2 }}
rules:
  {{- if $webhooks.enabled }}
  {{- include "wasmcontroller.admissionRule" (dict "namespace" .Release.Namespace "verbs" "[get, patch, delete]") | nindent 2 }}
  {{- end }}
  {{- if $tenants.namespaceSelector }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, patch, delete]
  {{- include "wasmcontroller.tenantAccountRule" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  {{- include "wasmcontroller.uninstallAnnotations" . | nindent 2 }}
{{ include "wasmcontroller.binding" (dict "kind" "ClusterRole" "role" $name "account" "wasmcontroller-uninstall" "namespace" .Release.Namespace) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wasmcontroller.uninstallHook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        {{- include "wasmcontroller.labels" . | nindent 8 }}
        app.kubernetes.io/component: uninstall
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: wasmcontroller-uninstall
      restartPolicy: Never
      {{- include "wasmcontroller.pod" . | nindent 6 }}
      containers:
        - name: release
          {{- include "wasmcontroller.container" . | nindent 10 }}
          args:
            - release
            - --all
            - --namespace={{ .Release.Namespace }}
            - --host-account=wasmcontroller
