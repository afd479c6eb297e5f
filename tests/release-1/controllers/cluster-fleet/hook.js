export function sync({ parent }, { log }) {
  const { name, annotations } = parent.metadata;
  log(`${parent.kind} ${name} after poke ${annotations?.poke}.`);
  const pod = (number) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: `${name}-${number}`, namespace: "shop" },
    spec: { containers: [{ name: "app", image: parent.spec.image }] },
  });
  return { children: [0, 1, 2].map(pod) };
}
