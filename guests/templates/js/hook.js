/**
 * Given a parent and what exists, returns what should exist.
 *
 * @param {import("./wasmcontroller.js").Request} request
 * @param {import("./wasmcontroller.js").Context} context
 * @returns {import("./wasmcontroller.js").Response}
 */
export function sync(request, { findChild }) {
  const { name } = request.parent.metadata;
  const { image, replicas } = request.parent.spec;
  const labels = { app: name };
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "app", image }] } },
    },
  };
  const observed = findChild(request, "Deployment", name);
  return { children: [deployment], status: { readyReplicas: observed?.status?.readyReplicas ?? 0 } };
}
