// Keeps a record for each Site in a service, and reads before it writes.
/** @type {import("./wasmcontroller.js").Hook} */
export function sync({parent: {metadata: {name}, spec}}, {http}) {
  const found = http.get("records", name);
  if (found.status === 200) return {status: {url: found.body}};
  if (found.status !== 404) throw new Error(`the service answered ${found.status}`);
  return {requests: [{name: "put", endpoint: "records", method: "PUT", path: name, body: spec.greeting}]};
}
