// The controller of the fault suite. `desired` in model.rs says the same in Rust.
const MODULE = "$MODULE";

export function sync({parent: {metadata: {name}, spec}}, {cluster}) {
  const setting = cluster.get("v1", "ConfigMap", "settings").data.setting;
  const stamp = `${spec.value} ${setting} ${MODULE}`;
  const child = (apiVersion, kind, name, stamp) => ({apiVersion, kind, metadata: {name, annotations: {stamp}}});
  const role = (name, stamp) => child("rbac.authorization.k8s.io/v1", "Role", name, stamp);
  const children = spec.keys.flatMap((key) =>
    ["ConfigMap", "Secret", "ServiceAccount"].map((kind) => child("v1", kind, key, stamp)));
  return {children: [...children, role(spec.incarnation, "fixed"), role(name, stamp)], status: {stamp}};
}

export function finalize({children}) {
  return {children: [], finalized: Object.keys(children["Secret.v1"]).length === 0};
}
