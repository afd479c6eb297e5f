// Runs a Valkey server for each Cache, and defaults, validates and converts Caches for the API server.

import type { ConvertHook, Hook, MutateHook, ValidateHook } from "./wasmcontroller.js";

const PORT = 6379;
/** Valkey's name for each `eviction`, which is what v1alpha1 took. */
const POLICIES: Record<string, string> = { LRU: "allkeys-lru", LFU: "allkeys-lfu", None: "noeviction" };

const mebibytes = (memory: string) => Number.parseInt(memory);

// `mutate` runs before the CRD's schema is checked, so it can fill in a required field, and any field may be missing.
export const mutate: MutateHook = ({ object, config }) => {
  const spec = { memory: `${config.defaultMemoryMiB}Mi`, eviction: "LRU", ...object.spec };
  return { object: { ...object, spec } };
};

export const validate: ValidateHook = ({ object: { spec }, oldObject, config }) => {
  const memory = mebibytes(spec.memory);
  const before = oldObject ? mebibytes(oldObject.spec.memory) : 0;
  const errors = [];
  // A Cache from before the limit was lowered can still be edited, as long as it does not grow.
  if (memory > config.maxMemoryMiB && memory > before) {
    errors.push({ field: "spec.memory", message: `must be at most ${config.maxMemoryMiB}Mi` });
  }
  if (memory < before && spec.eviction === "None") {
    errors.push({ field: "spec.memory", message: "cannot shrink while spec.eviction is None" });
  }
  return { errors, warnings: spec.eviction === "None" ? ["with no eviction, writes fail once the cache is full"] : [] };
};

// Server-side apply also converts parts of objects, so a field that is missing must stay missing.
export const convert: ConvertHook = ({ object, apiVersion }) => {
  if (!object.spec) return { object };
  if (apiVersion === "caches.example.com/v1") {
    const { memoryMiB, maxmemoryPolicy } = object.spec;
    const eviction = Object.keys(POLICIES).find((name) => POLICIES[name] === maxmemoryPolicy);
    const memory = memoryMiB === undefined ? undefined : `${memoryMiB}Mi`;
    // An unknown policy is passed on, for the schema to refuse. If it were left out, `mutate` would default it.
    return { object: { ...object, spec: { memory, eviction: eviction ?? maxmemoryPolicy } } };
  }
  const { memory, eviction } = object.spec;
  const memoryMiB = memory === undefined ? undefined : mebibytes(memory);
  return { object: { ...object, spec: { memoryMiB, maxmemoryPolicy: POLICIES[eviction] ?? eviction } } };
};

export const sync: Hook = ({ parent, config }, { sha256 }) => {
  const { name, namespace } = parent.metadata;
  const memory = mebibytes(parent.spec.memory);
  const settings = `maxmemory ${memory}mb\nmaxmemory-policy ${POLICIES[parent.spec.eviction]}\nsave ""\n`;
  const labels = { "app.kubernetes.io/name": "valkey", "app.kubernetes.io/instance": name };
  const container = {
    name: "valkey",
    image: config.image,
    args: ["/etc/valkey/valkey.conf"],
    readinessProbe: { tcpSocket: { port: PORT } },
    // The server needs room besides its keys.
    resources: { requests: { memory: `${Math.ceil(memory * 1.25) + 16}Mi` } },
    volumeMounts: [{ name: "settings", mountPath: "/etc/valkey" }],
  };
  const template = {
    // Valkey reads its settings only when it starts.
    metadata: { labels, annotations: { "caches.example.com/settings": sha256(settings) } },
    spec: { containers: [container], volumes: [{ name: "settings", configMap: { name } }] },
  };
  const metadata = { name };
  return {
    children: [
      { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "valkey.conf": settings } },
      { apiVersion: "v1", kind: "Service", metadata, spec: { selector: labels, ports: [{ port: PORT }] } },
      { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: { selector: { matchLabels: labels }, template } },
    ],
    status: { address: `${name}.${namespace}.svc:${PORT}` },
  };
};
