// Keeps a checksum of a Deployment's ConfigMaps on its pod template, so that a change to one rolls the Pods.

/** @type {import("./wasmcontroller.js").Hook} */
export function sync({ parent }, { cluster, reject, sha256 }) {
  const references = configMapReferences(parent.spec.template.spec);
  const contents = [...new Set(references.map(({ name }) => name))].toSorted().map((name) => {
    const found = cluster.get("v1", "ConfigMap", name);
    if (!found && references.some((reference) => reference.name === name && !reference.optional)) {
      reject(`the ConfigMap ${name} is missing, and new Pods could not start without it`);
    }
    return [name, found?.data, found?.binaryData];
  });
  const annotations = contents.length > 0 ? { "reloader.example.com/checksum": sha256(JSON.stringify(contents)) } : {};
  return { patch: { spec: { template: { metadata: { annotations } } } } };
}

/**
 * @typedef {{name: string, optional?: boolean}} Reference
 * @typedef {{configMap?: Reference, projected?: {sources?: Volume[]}}} Volume
 * @typedef {{envFrom?: {configMapRef?: Reference}[], env?: {valueFrom?: {configMapKeyRef?: Reference}}[]}} Container
 * @param {{volumes?: Volume[], initContainers?: Container[], containers: Container[]}} pod
 * @returns {Reference[]}
 */
function configMapReferences({ volumes = [], initContainers = [], containers }) {
  const mounted = volumes.flatMap((volume) => volume.projected?.sources ?? [volume]).map(({ configMap }) => configMap);
  const variables = [...initContainers, ...containers].flatMap(({ envFrom = [], env = [] }) => [
    ...envFrom.map(({ configMapRef }) => configMapRef),
    ...env.map(({ valueFrom }) => valueFrom?.configMapKeyRef),
  ]);
  return [...mounted, ...variables].filter((reference) => reference !== undefined);
}
