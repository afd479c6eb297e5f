// Keeps a record under the Widget's name, and a ConfigMap that must outlast every failure of the service.
const pathOf = ({metadata}) => `records/${encodeURIComponent(metadata.name)}`;

export function sync({parent}, {http}) {
  const {endpoint = "dns", value} = parent.spec;
  const path = pathOf(parent);
  const found = http.get(endpoint, path);
  if (found.status !== 200 && found.status !== 404) throw new Error(`it answered ${found.status} ${found.body}`);
  const children = [{apiVersion: "v1", kind: "ConfigMap", metadata: {name: parent.metadata.name}}];
  if (found.status === 200 && found.json().value === value) return {children, status: {value}};
  return {children, requests: [{name: "put", endpoint, method: "PUT", path, json: {value}}]};
}

export function finalize({parent}) {
  return {requests: [{name: "delete", endpoint: "dns", method: "DELETE", path: pathOf(parent), accept: [404]}], finalized: true};
}
