/** @type {import("./wasmcontroller.js").Hook} */
export function sync({ parent: { metadata, spec } }) {
  const children = Array.from({ length: spec.replicas }, (_, index) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: `${metadata.name}-${index}` },
    data: { GREETING: spec.greeting },
  }));
  return { children, status: { url: `http://${metadata.name}` } };
}
