export function sync({ parent, config }) {
  const page = (_, number) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: `page-${number}` } });
  return { children: Array.from({ length: parent.spec.pages - (config.fewer ?? 0) }, page) };
}
