{{- $webhooks := include "wasmcontroller.webhooks" . | fromYaml -}}
{{- $tenants := include "wasmcontroller.tenants" . | fromYaml -}}
{{- $verifyKeys := include "wasmcontroller.verifyKeys" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasmcontroller
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
spec:
  replicas: {{ if and $webhooks.enabled (eq (int .Values.replicas) 1) }}2{{ else }}{{ .Values.replicas }}{{ end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: wasmcontroller
      app.kubernetes.io/component: host
  template:
    metadata:
      labels:
        {{- include "wasmcontroller.labels" . | nindent 8 }}
        app.kubernetes.io/component: host
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if or .Values.podAnnotations $verifyKeys }}
      annotations:
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- with $verifyKeys }}
        wasmcontroller.dev/verify-keys: {{ quote . }}
        {{- end }}
      {{- end }}
    spec:
      serviceAccountName: wasmcontroller
      {{- include "wasmcontroller.pod" . | nindent 6 }}
      {{- if or $webhooks.enabled .Values.shards }}
      # So that the loss of one node leaves a replica to answer, or to take over the shards.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: wasmcontroller
              app.kubernetes.io/component: host
      {{- end }}
      containers:
        - name: host
          {{- include "wasmcontroller.container" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --listen=:{{ .Values.port }}
            # Even one replica overlaps with the next during a rollout.
            - --leader-elect
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.shards }}
            - --shards={{ . }}
            {{- end }}
            {{- if .Values.requireServiceAccount }}
            - --require-service-account
            {{- end }}
            {{- if $verifyKeys }}
            - --verify-key=/etc/wasmcontroller/verify-keys/keys.pub
            {{- end }}
            {{- if .Values.requireSigned }}
            - --require-signed
            {{- end }}
            {{- if $webhooks.enabled }}
            - --webhook-listen=:{{ $webhooks.port }}
            {{- end }}
            {{- if $webhooks.allowApi }}
            - --allow-api
            {{- end }}
            {{- range .Values.allowHttp }}
            - {{ printf "--allow-http=%s" . | quote }}
            {{- end }}
            {{- with $tenants.namespaceSelector }}
            - {{ printf "--tenant-namespaces=%s" . | quote }}
            {{- end }}
            {{- range $tenants.allowHttp }}
            - {{ printf "--allow-tenant-http=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: WASMCONTROLLER_CACHE_DIR
              value: /var/cache/wasmcontroller
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
            {{- if $webhooks.enabled }}
            - name: webhooks
              containerPort: {{ $webhooks.port }}
            {{- end }}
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
            {{- if $verifyKeys }}
            - name: verify-keys
              mountPath: /etc/wasmcontroller/verify-keys
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        # The host makes a private folder in it for compiled code, and would refuse files that an fsGroup could write.
        - name: cache
          emptyDir: {}
        {{- if $verifyKeys }}
        # Not a ConfigMap, which whoever may write rules here could edit. This way new keys also replace the Pods.
        - name: verify-keys
          downwardAPI:
            items:
              - path: keys.pub
                fieldRef:
                  fieldPath: metadata.annotations['wasmcontroller.dev/verify-keys']
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
