/** @type {import("./wasmcontroller.js").Hook} */
export function sync({ parent: { spec }, children, config }, { cluster }) {
  const { namespace: home, name } = spec.source;
  const source = cluster.get("v1", "Secret", name, home);
  if (source?.metadata.labels?.["mirror.example.com/source"] !== "true") {
    const message = `there is no Secret ${home}/${name} with the label mirror.example.com/source=true`;
    const ready = { type: "Ready", status: "False", reason: "NoSource", message };
    return { children: [], status: { namespaces: 0, conditions: [ready] } };
  }
  const { type, data } = source;
  const copies = cluster
    .list("v1", "Namespace", { labelSelector: spec.namespaceSelector })
    .filter(({ metadata }) => !metadata.deletionTimestamp && ![home, ...config.except].includes(metadata.name))
    .map(({ metadata }) => metadata.name)
    // A Secret's type cannot change. A copy that is left out is deleted, and the next sync makes it anew.
    .filter((namespace) => (children["Secret.v1"][`${namespace}/${name}`]?.type ?? type) === type)
    .map((namespace) => ({ apiVersion: "v1", kind: "Secret", metadata: { name, namespace }, type, data }));
  return { children: copies, status: { namespaces: copies.length } };
}
