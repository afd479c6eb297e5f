// Has all four hooks that answer the API server. A case's `config.bug` breaks one of them.

export function mutate({ object, user, config }) {
  if (config.bug === "throws") throw new Error("boom");
  const spec = { owner: user.username, ...object.spec };
  if (config.bug === "grows") spec.width = (spec.width ?? 0) + 1;
  if (config.bug === "misspells") spec.color = "red";
  return { object: { ...object, spec } };
}

export function validate({ operation, object, oldObject, user }, { cluster }) {
  const { metadata, spec } = object ?? oldObject;
  const age = (Date.now() - Date.parse(metadata.creationTimestamp)) / 1000;
  const warnings = [`${operation} of generation ${metadata.generation} at ${age}s by ${user.username}`];
  const errors = [];
  const limit = cluster.get("v1", "ConfigMap", "limits")?.data.width;
  if (spec.width > Number(limit)) errors.push({ field: "spec.width", message: `must be at most ${limit}` });
  if (metadata.labels?.paint === "black") errors.push({ message: "no black paint" });
  if (operation === "DELETE" && !user.groups.includes("keepers")) errors.push({ message: "only keepers may delete" });
  return { errors, warnings };
}

export function convert({ object, apiVersion, config }) {
  if (!object.spec && config.bug !== "needs-spec") return { object };
  const { width, size, ...spec } = object.spec;
  if (apiVersion.endsWith("/v1")) spec.width = size?.width;
  else if (width !== undefined && config.bug !== "loses") spec.size = { width };
  return { object: { ...object, spec } };
}

export function query({ name, user, config }, { cluster, reject }) {
  if (user.username === "stranger") reject("not for strangers");
  if (!name && config.bug === "needs-name") throw new Error("no name");
  const count = cluster.list("v1", "ConfigMap", { labelSelector: "counted" }).length;
  return { items: [{ metadata: { name: "maps" }, count, askedBy: user.username }] };
}

export function sync({ parent: { spec }, config }) {
  const labels = config.paints ? { paint: spec.colour } : {};
  return { patch: { metadata: { labels } }, deleteParent: spec.width === 0 };
}
