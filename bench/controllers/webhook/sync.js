/** @type {import("./wasmcontroller.js").Hook} */
export function sync({ parent }) {
  const { name, namespace } = parent.metadata;
  const child = { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { GREETING: parent.spec.greeting } };
  return { children: [child], status: { url: `http://${name}.${namespace}.svc` } };
}
