/** @import { Context, Request, Response } from "../../javascript/wasmcontroller.js" */
/** @import { ConvertRequest, MutateHook, QueryHook, ValidateHook } from "../../javascript/wasmcontroller.js" */

/** @param {() => unknown} lookUp */
function refusal(lookUp) {
  try {
    lookUp();
  } catch (/** @type {any} */ error) {
    return error.code;
  }
}

/** @type {Record<string, (request: Request, context: Context) => Response>} */
const probes = {
  website({ parent }) {
    const { name } = parent.metadata;
    const labels = { app: name };
    const containers = [{ name: "git-sync", args: [`--repo=${parent.spec.gitRepo}`] }];
    const template = { metadata: { labels }, spec: { containers } };
    return {
      children: [
        { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec: { template } },
        { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { selector: labels } },
      ],
    };
  },
  echo: ({ parent }) => ({ status: parent.spec }),
  absent: () => ({}),
  empty: () => ({ children: [], status: {} }),
  helpers: (request, { findChild, condition, sha256 }) => ({
    status: {
      found: ["Deployment", "Deployment.apps/v1", "Deploy"].map((kind) => findChild(request, kind, "blog")),
      conditions: ["blog", "absent"].map((name) => condition(findChild(request, "Deployment", name), "Available")),
      sha256: sha256(request.parent.spec.text),
    },
  }),
  reject: (_, { reject }) => reject("refusé"),
  fail() {
    throw new Error("échec");
  },
  crash: ({ parent }) => parent.absent.field, // crashes here
  lookups: (_, { cluster }) => ({
    status: {
      found: cluster.get("v1", "Secret", "clé"),
      elsewhere: cluster.get("v1", "Secret", "clé", "other"),
      absent: cluster.get("v1", "Secret", "absent"),
      all: cluster.list("v1", "Secret"),
      selected: cluster.list("v1", "Secret", { labelSelector: "app=dns", namespace: "*" }),
      refusals: ["Undeclared", "Invalid"].flatMap((kind) => [
        refusal(() => cluster.get("v1", kind, "a")),
        refusal(() => cluster.list("v1", kind)),
      ]),
    },
  }),
  outage: (_, { cluster }) => ({ status: { swallowed: refusal(() => cluster.get("v1", "Unavailable", "a")) } }),
  reads({ parent }, { http }) {
    const { text } = parent.spec;
    const query = { name: [text, "b"] };
    const options = { method: "POST", query, headers: { "X-Trace": "7" }, body: text, labels: { pod: "web-0" } };
    const { status, headers, body } = http.get("missing", "a");
    return {
      status: {
        plain: http.get("mirror", "clé/a%2Fb").json(),
        full: http.get("mirror", "", options).json(),
        json: http.get("mirror", "", { json: { [text]: [false, null] } }).json(),
        missing: { status, headers, body },
        number: http.get("number", "").json(),
        refusals: ["undeclared", "invalid"].map((endpoint) => refusal(() => http.get(endpoint, "a"))),
      },
    };
  },
  unanswered: (_, { http }) => ({ status: { swallowed: refusal(() => http.get("unavailable", "a")) } }),
  replies: ({ replies }) => ({ status: { replies, created: replies.create?.json() ?? null } }),
  requests({ parent }) {
    const { text } = parent.spec;
    const parts = { query: { name: [text, "b"] }, headers: { "X-Trace": "7" }, body: text, labels: { pod: "web-0" } };
    return {
      requests: [
        { name: "remove", endpoint: "dns", method: "DELETE", path: "a", accept: [404, 410] },
        { name: "create", endpoint: "dns", method: "PUT", path: "clé", json: { [text]: [false, null] } },
        { name: "tag", endpoint: "member", method: "POST", path: "", ...parts },
      ],
    };
  },
  large(_, { cluster }) {
    let bytes = 0;
    for (let round = 0; round < 40; round++) {
      for (const item of cluster.list("v1", "Large")) bytes += item.data.length;
    }
    return { status: { bytes } };
  },
  log(_, { log }) {
    log.debug("un");
    log.info("deux é");
    log.warn("trois");
    log.error("quatre");
    return {};
  },
  entropy: () => ({
    status: { now: Date.now(), random: [Math.random(), [...crypto.getRandomValues(new Uint8Array(16))]] },
  }),
  spin() {
    for (;;);
  },
  hoard() {
    for (const kept = []; ; ) kept.push(new Uint8Array(1 << 20));
  },
  flood(_, { log }) {
    for (;;) log.info("x".repeat(1000));
  },
};

/**
 * @param {Request} request
 * @param {Context} context
 */
export function sync(request, context) {
  return probes[request.config.probe](request, context);
}

/** @param {Request} request */
export function finalize(request) {
  return { status: { reason: request.reason }, finalized: request.finalizing, deleteParent: true };
}

/** @type {ValidateHook} */
export function validate(request, { cluster, http, reject }) {
  switch (request.config.probe) {
    case "refuse":
      return { errors: [{ field: "spec.size", message: "pair" }, { message: "refusé" }], warnings: ["déconseillé"] };
    case "echo":
      return { warnings: [JSON.stringify(request)] };
    case "reads":
      return { warnings: [JSON.stringify(cluster.get("v1", "Secret", "clé")), http.get("mirror", "a").body] };
    case "reject":
      return reject("refusé");
    case "fail":
      throw new Error("échec");
  }
}

/** @type {MutateHook} */
export function mutate({ object, config }) {
  if (config.probe !== "label") return;
  object.metadata.labels = { ...object.metadata.labels, tier: "web" };
  return { object, warnings: ["étiqueté"] };
}

/**
 * The type `ConvertHook` would not let this try a lookup.
 *
 * @param {ConvertRequest} request
 * @param {Context} context
 */
export function convert({ object, apiVersion, config }, { cluster }) {
  const note = config.probe === "lookup" ? refusal(() => cluster.get("v1", "Secret", "a")) : apiVersion;
  return { object: { ...object, note } };
}

/** @type {QueryHook} */
export function query({ name, namespace, user, config }) {
  const asked = { name: name ?? null, namespace: namespace ?? null, user: user.username, probe: config.probe };
  return { items: ["b", "a"].map((item) => ({ metadata: { name: item, namespace: "team" }, asked })) };
}
