import type { Context, Request, Response } from "./wasmcontroller.js";

interface Spec {
  image: string;
  replicas: number;
}

/** Given a parent and what exists, returns what should exist. */
export function sync(request: Request, { findChild }: Context): Response {
  const { name } = request.parent.metadata;
  const { image, replicas }: Spec = request.parent.spec;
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
