/** @type {import("./wasmcontroller.js").Hook} */
export function sync({ parent }) {
  const { name, namespace } = parent.metadata;
  const { image, replicas, greeting } = parent.spec;
  const labels = { "app.kubernetes.io/name": name };
  const metadata = { name, labels };
  const container = { name: "web", image, ports: [{ containerPort: 8080 }], envFrom: [{ configMapRef: { name } }] };
  const template = { metadata: { labels }, spec: { containers: [container] } };
  const children = [
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { GREETING: greeting } },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas, selector: { matchLabels: labels }, template },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { clusterIP: "None", selector: labels, ports: [{ port: 80, targetPort: 8080 }] },
    },
  ];
  return { children, status: { url: `http://${name}.${namespace}.svc` } };
}
