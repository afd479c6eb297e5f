{{/* Names are fixed: a namespace has one Lease and one set of rules, so it has room for one release. */}}

{{- define "wasmcontroller.labels" -}}
app.kubernetes.io/name: wasmcontroller
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "wasmcontroller.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "wasmcontroller.labels" . | nindent 2 }}
{{- end }}

{{/* What the host's Pod and the uninstall Job's have in common. */}}
{{- define "wasmcontroller.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "wasmcontroller.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- /* A request of the user's own may be above the default limit, which Kubernetes would refuse. */}}
{{- if eq (dig "requests" "memory" "" $resources | toString) "256Mi" }}
{{- $resources = merge $resources (dict "limits" (dict "memory" "2Gi")) }}
{{- end }}
resources:
  {{- toYaml $resources | nindent 2 }}
{{- end }}

{{- define "wasmcontroller.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ quote .role }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ quote .namespace }}
{{- end }}

{{- define "wasmcontroller.uninstallHook" -}}
name: wasmcontroller-uninstall
{{ include "wasmcontroller.metadata" . }}
{{ include "wasmcontroller.uninstallAnnotations" . }}
{{- end }}

{{- define "wasmcontroller.uninstallAnnotations" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* `helm upgrade --reuse-values` keeps the values of an earlier chart, which may have no `webhooks`. */}}
{{- define "wasmcontroller.webhooks" -}}
{{- $webhooks := merge (deepCopy (.Values.webhooks | default dict)) (dict "port" 9443) }}
{{- if and $webhooks.allowApi (not $webhooks.enabled) }}
{{- fail "webhooks.allowApi needs webhooks.enabled" }}
{{- end }}
{{- toYaml $webhooks }}
{{- end }}

{{/* All of the host's rules share one configuration of each kind. */}}
{{- define "wasmcontroller.admissionRule" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ printf "wasmcontroller.%s" .namespace | quote }}]
  verbs: {{ .verbs }}
{{- end }}

{{/* The public keys as one file. Empty if there are none. */}}
{{- define "wasmcontroller.verifyKeys" -}}
{{- if and .Values.requireSigned (not .Values.verifyKeys) }}
{{- fail "requireSigned needs verifyKeys" }}
{{- end }}
{{- range .Values.verifyKeys }}
{{- if contains "PRIVATE KEY" . }}
{{- fail "verifyKeys has a private key; give the public one, such as cosign.pub" }}
{{- else if not (contains "-----BEGIN PUBLIC KEY-----" .) }}
{{- fail "each of verifyKeys must be the text of a public key, in UTF-8, as from --set-file 'verifyKeys[0]=cosign.pub'" }}
{{- end }}
{{- end }}
{{- join "\n" (.Values.verifyKeys | default list) }}
{{- end }}

{{/* The values of an earlier chart may have no `tenants` either. */}}
{{- define "wasmcontroller.tenants" -}}
{{- $tenants := .Values.tenants | default dict }}
{{- if and (or $tenants.allowHttp $tenants.parents) (not $tenants.namespaceSelector) }}
{{- fail "tenants.allowHttp and tenants.parents need tenants.namespaceSelector" }}
{{- end }}
{{- toYaml $tenants }}
{{- end }}

{{- define "wasmcontroller.tenantAccountRule" -}}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [wasmcontroller-tenant]
  verbs: [impersonate]
{{- end }}
