// Runs a vendor's device plugin on the selected nodes, and sums the devices that those nodes report.

import type { Context, KubernetesObject, Request, Response } from "./wasmcontroller.js";

interface Spec {
  vendor: string;
  nodeSelector?: Record<string, string>;
}

interface Vendor {
  image: string;
  resource: string;
  /** Mounted read-only, at the same paths. */
  hostPaths?: string[];
  /** For a runtime that is not the nodes' default. */
  runtimeClassName?: string;
}

/** Where a plugin finds the kubelet's socket, and makes its own. */
const SOCKETS = "/var/lib/kubelet/device-plugins";

const UNITS: Record<string, number> = { "": 1, k: 1e3, M: 1e6, G: 1e9, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30 };

export function sync({ parent, config }: Request, { cluster, reject }: Context): Response {
  const spec: Spec = parent.spec;
  const vendors: Record<string, Vendor> = config.vendors;
  if (!Object.hasOwn(vendors, spec.vendor)) reject(`spec.vendor must be one of: ${Object.keys(vendors).join(", ")}`);
  const vendor = vendors[spec.vendor];
  const { resource } = vendor;

  const nodeSelector = { "kubernetes.io/os": "linux", ...spec.nodeSelector };
  const nodes = cluster
    .list("v1", "Node", { labelSelector: { matchLabels: nodeSelector } })
    .filter((node) => count(node.status?.capacity?.[resource]) > 0);
  const sum = (key: string): number => nodes.reduce((total, node) => total + count(node.status[key]?.[resource]), 0);
  return {
    children: [daemonSet(parent.metadata.name, config.namespace, vendor, nodeSelector)],
    status: { resource, nodes: nodes.length, capacity: sum("capacity"), allocatable: sum("allocatable") },
  };
}

/** An extended resource is a whole number, but the API server writes 1000 as "1k". */
function count(quantity: string = "0"): number {
  const unit = quantity.replace(/^[\d.e]+/, "");
  if (!Object.hasOwn(UNITS, unit)) throw new Error(`a node reports ${quantity} devices, which is too many to sum`);
  return Number.parseFloat(quantity) * UNITS[unit];
}

function daemonSet(name: string, namespace: string, vendor: Vendor, nodeSelector: object): KubernetesObject {
  const labels = { "app.kubernetes.io/name": "device-plugin", "app.kubernetes.io/instance": name };
  const mounts = [
    { name: "sockets", mountPath: SOCKETS },
    ...(vendor.hostPaths ?? []).map((mountPath, index) => ({ name: `host-${index}`, mountPath, readOnly: true })),
  ];
  const plugin = {
    name: "plugin",
    image: vendor.image,
    resources: { requests: { cpu: "10m", memory: "64Mi" } },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
    volumeMounts: mounts,
  };
  const pod = {
    nodeSelector,
    // Nodes with devices are often tainted with the resource's name, to keep other Pods off.
    tolerations: [{ key: vendor.resource, operator: "Exists", effect: "NoSchedule" }],
    priorityClassName: "system-node-critical",
    runtimeClassName: vendor.runtimeClassName,
    automountServiceAccountToken: false,
    containers: [plugin],
    volumes: mounts.map((mount) => ({ name: mount.name, hostPath: { path: mount.mountPath, type: "Directory" } })),
  };
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name: `device-plugin-${name}`, namespace, labels },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
  };
}
