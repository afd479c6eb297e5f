// The controller of the parents that churn. `desired` in model.rs says the same in Rust, and records.rs has its records.
const MODULE = "$MODULE";

// The service makes up the ids and takes no idempotency key, so the hook searches before it creates.
const recordOf = ({metadata}, http) => http.get("records", "", {query: {owner: metadata.uid}}).json()[0];

function requestsFor(record, json) {
  if (!record) return [{name: "create", endpoint: "records", method: "POST", json}];
  return record.stamp === json.stamp ? [] : [{name: `put ${json.stamp}`, endpoint: "records", method: "PUT", path: record.id, json}];
}

export function sync({parent}, {cluster, http}) {
  const {metadata: {name, uid}, spec} = parent;
  const setting = cluster.get("v1", "ConfigMap", "settings").data.setting;
  const stamp = `${spec.value} ${setting} ${MODULE}`;
  const child = (apiVersion, kind, name, stamp) => ({apiVersion, kind, metadata: {name, annotations: {stamp}}});
  const role = (name, stamp) => child("rbac.authorization.k8s.io/v1", "Role", name, stamp);
  const kinds = spec.onlySecrets ? ["Secret"] : ["ConfigMap", "Secret", "ServiceAccount"];
  const children = spec.keys.flatMap((key) => kinds.map((kind) => child("v1", kind, key, stamp)));
  const roles = spec.onlySecrets ? [] : [role(spec.incarnation, "fixed"), role(name, stamp)];
  const record = recordOf(parent, http);
  const requests = requestsFor(record, {owner: uid, stamp});
  return {children: [...children, ...roles], status: {stamp, record: record?.id}, requests};
}

export function finalize({parent, children}, {http}) {
  const record = recordOf(parent, http);
  const requests = record ? [{name: "delete", endpoint: "records", method: "DELETE", path: record.id, accept: [404]}] : [];
  return {children: [], requests, finalized: Object.keys(children["Secret.v1"]).length === 0};
}
