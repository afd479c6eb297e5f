// Uses every type of wasmcontroller.d.ts, and every function of the context.

import type {
  Cluster,
  Condition,
  Context,
  Event,
  Hook,
  KubernetesObject,
  LabelSelector,
  ListOptions,
  Log,
  LookupError,
  Metadata,
  Request,
  Response,
} from "./wasmcontroller.js";

export function sync(request: Request, context: Context): Response {
  const { mode } = request.parent.spec;
  if (mode === "reject") context.reject("told to reject");
  if (mode === "fail") throw new Error("told to fail");
  const log: Log = context.log;
  log.debug("at debug");
  log.info("at", "info");
  log.warn("at warn");
  log.error("at error");
  log("at info");

  const { cluster } = context;
  const exists = (name: string, namespace?: string): boolean => cluster.get("v1", "Secret", name, namespace) !== null;
  const count = (options?: ListOptions): number => cluster.list("v1", "Secret", options).length;
  const labelSelector: LabelSelector = { matchLabels: { app: "dns" }, matchExpressions: [] };
  const synced: Condition | null = context.condition(request.parent, "Synced");

  const { greeting } = request.config;
  const metadata: Metadata = { name: "a" };
  const data = { digest: context.sha256(greeting) };
  const child: KubernetesObject = { apiVersion: "v1", kind: "ConfigMap", metadata, data };
  const events: Event[] = [
    { reason: "Greeted", message: greeting },
    { type: "Warning", reason: "Warned", message: greeting },
  ];
  return {
    children: [child],
    status: {
      found: [exists("near"), exists("far", "other"), exists("far")],
      listed: [count(), count({ labelSelector, namespace: "*" })],
      refusals: [refusal(cluster, "Pod", "a"), refusal(cluster, "Secret", "a/b")],
      hasChild: context.findChild(request, "ConfigMap", "a") !== null,
      synced: synced?.status,
      now: Date.now(),
      randomBytes: crypto.getRandomValues(new Uint8Array(16)).length,
    },
    patch: { metadata: { labels: { greeting } } },
    events,
    resyncAfterSeconds: 60,
  };
}

export const finalize: Hook = async ({ reason, finalizing }) => ({
  events: [{ reason: "Finalized", message: reason }],
  finalized: finalizing,
});

function refusal(cluster: Cluster, kind: string, name: string): string {
  try {
    cluster.get("v1", kind, name);
  } catch (error) {
    return (error as LookupError).code;
  }
  return "none";
}
