// The worst that a script can do within the limits. A rule's `config.does` chooses which.
const MIB = 1 << 20;
const again = { resyncAfterSeconds: 0.1 };

// Maps with one key take the most memory for their text. Sharing one keeps the script itself within its limit.
const SMALL_MAP = { a: 0 };
/** @param {number} count */
const smallMaps = (count) => Array(count).fill(SMALL_MAP); // oxlint-disable-line no-array-fill-with-reference-type

const newEvent = () => ({ reason: "Noise", message: String(Math.random()).repeat(60) });

// This Deployment never becomes ready, so the children of the next wave are checked and planned but never written.
/** @param {string} name */
function neverReady(name) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: "app", image: "none" }] } };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec: { selector: { matchLabels: labels }, template } };
}

/** @type {Record<string, (name: string, context: import("./wasmcontroller.js").Context, mebibytes?: number) => import("./wasmcontroller.js").Response>} */
const worst = {
  spins() {
    for (;;);
  },
  "fills-memory"(_name, _context, mebibytes = 450) {
    new Uint8Array(mebibytes * MIB).fill(1);
    return again;
  },
  "returns-most-values": () => ({ ...again, status: { items: smallMaps(71_000) } }),
  "returns-most-children"(name) {
    const [annotations, items] = [{ "wasmcontroller.dev/wave": "1" }, smallMaps(390)];
    const later = Array.from({ length: 9_999 }, (_, index) => {
      return { apiVersion: "v1", kind: "Service", metadata: { name: `${name}-${index}`, annotations }, items };
    });
    return { ...again, children: [neverReady(name), ...later] };
  },
  "returns-too-much": () => ({ status: { items: smallMaps(4_000_000) } }),
  "looks-up-most"(name, { cluster }) {
    const values = Array.from({ length: 2_000 }, (_, index) => `v${index}`).join(",");
    for (let index = 0; index < 10_000; index++) {
      cluster.list("v1", "ConfigMap", { labelSelector: `${name}-${index} in (${values})` });
    }
    return again;
  },
  "logs-most"(_, { log }) {
    for (let line = 0; line < 10_000; line++) log("x".repeat(100));
    return { resyncAfterSeconds: 10 };
  },
  "records-most-events": () => ({ ...again, events: Array.from({ length: 20 }, newEvent) }),
  "writes-most": (name) => ({
    ...again,
    children: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { noise: String(Math.random()) } }],
  }),
};

/** @type {import("./wasmcontroller.js").Hook} */
export const sync = ({ parent, config }, context) => worst[config.does](parent.metadata.name, context, config.mebibytes);
