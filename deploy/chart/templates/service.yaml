apiVersion: v1
kind: Service
metadata:
  name: wasmcontroller-metrics
  {{- include "wasmcontroller.metadata" . | nindent 2 }}
spec:
  # Each replica has its own figures, so there is nothing to balance.
  clusterIP: None
  selector:
    app.kubernetes.io/name: wasmcontroller
    app.kubernetes.io/component: host
  ports:
    - name: http
      port: {{ .Values.port }}
      targetPort: http
