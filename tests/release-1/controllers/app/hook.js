// One child for each way in which the host can own an object.

function children({ parent, config }, { cluster }) {
  const { name } = parent.metadata;
  const { text } = parent.spec;
  const object = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name }, ...rest });
  const configMap = (suffix, metadata) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: `${name}-${suffix}`, ...metadata },
    data: { text },
  });
  const marked = (key, value) => ({ annotations: { [`wasmcontroller.dev/${key}`]: value } });

  const password = [...crypto.getRandomValues(new Uint8Array(8))].join("-");
  const licence = cluster.get("v1", "Secret", "licence")?.data.key ?? "";
  const labels = { app: name };
  // The API server respells both quantities.
  const container = { name: "app", image: "app:1", resources: { requests: { cpu: 0.5, memory: "1024Mi" } } };
  const template = { metadata: { labels }, spec: { containers: [container] } };
  const all = [
    configMap("in-place"),
    configMap("recreate", marked("update", "Recreate")),
    configMap("on-delete", marked("update", "OnDelete")),
    configMap("after-finalize", marked("deletion", "AfterFinalize")),
    configMap("never", marked("deletion", "Never")),
    configMap("second-wave", marked("wave", "1")),
    configMap("elsewhere", { namespace: "shared" }),
    object("v1", "Secret", { stringData: { password, text }, data: { licence } }),
    object("v1", "Service", { spec: { selector: labels, ports: [{ port: 80 }] } }),
    object("v1", "ServiceAccount", { automountServiceAccountToken: false }),
    object("apps/v1", "Deployment", { spec: { replicas: 1, selector: { matchLabels: labels }, template } }),
    object("rbac.authorization.k8s.io/v1", "ClusterRole", {
      rules: [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }],
    }),
  ];
  return config.withRole ? [...all, object("rbac.authorization.k8s.io/v1", "Role")] : all;
}

function logCall({ parent }, { log }) {
  log(`${parent.kind} ${parent.metadata.name} after poke ${parent.metadata.annotations?.poke}.`);
}

export function sync(request, context) {
  logCall(request, context);
  const { text } = request.parent.spec;
  if (!text) context.reject("spec.text is missing");
  return {
    children: children(request, context),
    status: { text, conditions: [{ type: "Configured", status: "True", reason: "HasText" }] },
    patch: { metadata: { labels: { "text-length": String(text.length) } } },
  };
}

export function finalize(request, context) {
  logCall(request, context);
  if (!request.parent.spec.text) return { finalized: true };
  const name = `${request.parent.metadata.name}-backup`;
  const spec = { restartPolicy: "Never", containers: [{ name: "backup", image: "backup:1" }] };
  const backup = { apiVersion: "v1", kind: "Pod", metadata: { name }, spec };
  const finalized = context.findChild(request, "Pod", name)?.status?.phase === "Succeeded";
  return { children: [...children(request, context), backup], finalized };
}
