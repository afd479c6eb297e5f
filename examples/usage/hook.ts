// Computes one Usage for each namespace that has Pods: the CPU and memory that their containers request.

import type { KubernetesObject, QueryHook } from "./wasmcontroller.js";

interface Container {
  restartPolicy?: string;
  resources?: { requests?: Record<string, string | number> };
}

const DECIMAL = { n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18 };
const BINARY = { Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60 };
const UNITS: Record<string, number> = { ...DECIMAL, ...BINARY };

// The host leaves out the items that were not asked for, so a get needs no code of its own.
export const query: QueryHook = ({ namespace = "*" }, { cluster }) => {
  const byNamespace = new Map<string | undefined, KubernetesObject[]>();
  for (const pod of cluster.list("v1", "Pod", { namespace })) {
    if (["Succeeded", "Failed"].includes(pod.status?.phase)) continue;
    const pods = byNamespace.get(pod.metadata.namespace) ?? [];
    pods.push(pod);
    byNamespace.set(pod.metadata.namespace, pods);
  }
  const items = [...byNamespace].map(([name, pods]) => {
    const cpu = `${Math.round(requested(pods, "cpu") * 1000)}m`;
    const memory = `${Math.ceil(requested(pods, "memory") / BINARY.Mi)}Mi`;
    return { metadata: { name: "pods", namespace: name }, status: { pods: pods.length, requests: { cpu, memory } } };
  });
  return { items };
};

function requested(pods: KubernetesObject[], resource: string): number {
  const containers = pods.flatMap(({ spec }): Container[] => {
    const sidecars = (spec.initContainers ?? []).filter((container: Container) => container.restartPolicy === "Always");
    return [...spec.containers, ...sidecars];
  });
  return containers.reduce((sum, { resources }) => sum + quantity(resources?.requests?.[resource] ?? 0), 0);
}

/** Reads a quantity such as 250m, 1.5Gi or 1e3. */
function quantity(value: string | number): number {
  const unit = /[a-zA-Z]*$/.exec(String(value))?.[0] ?? "";
  return Number.parseFloat(String(value)) * (UNITS[unit] ?? 1);
}
