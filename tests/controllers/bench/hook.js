const object = (kind, name, rest) => ({ apiVersion: "v1", kind, metadata: { name }, ...rest });
const age = (since) => (Date.now() - Date.parse(since)) / 1000;

const scenes = {
  given: ({ parent }) => ({ children: parent.spec.children ?? [] }),

  expiring({ parent, config }) {
    const left = parent.spec.size * 60 - age(parent.metadata.creationTimestamp);
    if (left <= 0) return { children: [], status: { note: new Date().toISOString() }, events: [{ reason: "Expired" }] };
    return { children: [object("ConfigMap", "lease")], resyncAfterSeconds: config.forgetful ? 0 : left };
  },

  password(request, { cluster, findChild, reject }) {
    const user = cluster.get("v1", "Secret", "user") ?? reject("there is no Secret user");
    const password = findChild(request, "Secret", "login")?.data.password ?? btoa(crypto.randomUUID());
    return { children: [object("Secret", "login", { data: { user: user.data.name, password } })] };
  },

  pods({ parent }) {
    const spec = { containers: [{ name: "app", image: parent.spec.text, resources: { limits: { cpu: "1000m" } } }] };
    return { children: ["a", "b"].map((name) => object("Pod", name, { spec })) };
  },

  restless: () => ({ status: { note: crypto.randomUUID() } }),
  mistyped: () => ({ status: { count: "three" } }),
};

export const sync = (request, context) => scenes[request.parent.spec.scene](request, context);

export function finalize({ parent, config }) {
  const left = (config.graceSeconds ?? 0) - age(parent.metadata.deletionTimestamp);
  return left > 0 ? { status: { note: "draining" }, resyncAfterSeconds: left } : { finalized: true };
}
