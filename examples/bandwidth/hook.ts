// Sets the annotations of the CNI bandwidth plugin on a Deployment's Pods, from its namespace's policies.

import type { Context, Request, Response } from "./wasmcontroller.js";

interface Policy {
  podLabels?: Record<string, string>;
  ingress?: string;
  egress?: string;
}

const UNITS: Record<string, number> = { k: 1e3, M: 1e6, G: 1e9 };

export function sync({ parent }: Request, { cluster }: Context): Response {
  const labels: Record<string, string> = parent.spec.template.metadata.labels ?? {};
  const policies = cluster
    .list("network.example.com/v1", "BandwidthPolicy")
    .map((policy): Policy => policy.spec)
    .filter(({ podLabels = {} }) => Object.entries(podLabels).every(([key, value]) => labels[key] === value));

  // The host removes an annotation that an earlier sync set and this one leaves undefined.
  const annotations = {
    "kubernetes.io/ingress-bandwidth": lowest(policies.map((policy) => policy.ingress)),
    "kubernetes.io/egress-bandwidth": lowest(policies.map((policy) => policy.egress)),
  };
  return { patch: { spec: { template: { metadata: { annotations } } } } };
}

function lowest(rates: (string | undefined)[]): string | undefined {
  return rates.filter((rate) => rate !== undefined).toSorted((a, b) => bitsPerSecond(a) - bitsPerSecond(b))[0];
}

/** The CRD allows only a whole number and one of the units. */
function bitsPerSecond(rate: string): number {
  return Number(rate.slice(0, -1)) * UNITS[rate.slice(-1)];
}
