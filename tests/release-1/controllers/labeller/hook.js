export function sync({ parent }, { log }) {
  const { name, labels, annotations } = parent.metadata;
  log(`${parent.kind} ${name} after poke ${annotations?.poke}.`);
  const copied = labels.team ? { owner: labels.team } : {};
  return {
    patch: { metadata: { labels: copied }, spec: { template: { metadata: { annotations: copied } } } },
    children: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: `${name}-owner` }, data: copied }],
  };
}
