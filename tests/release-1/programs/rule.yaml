name: program
parent: {apiVersion: example.com/v1, kind: Widget}
children:
  - {apiVersion: v1, kind: ConfigMap}
reads:
  - {apiVersion: v1, kind: Secret, anyNamespace: true}
config: {greeting: abc}
limits: {timeout: 60s}
module: hook.wasm
