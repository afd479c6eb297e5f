// Has each Deployment carry the labels that its namespace asks for. A new one inherits those that the namespace has.

const ANNOTATION = "policy.example.com/required-labels";

/** @type {import("./wasmcontroller.js").MutateHook} */
export function mutate({ object }, { cluster }) {
  const { required, defaults } = policyOf(object, cluster);
  for (const key of required.filter((name) => defaults[name])) {
    object.metadata.labels = { [key]: defaults[key], ...object.metadata.labels };
  }
  return { object };
}

/** @type {import("./wasmcontroller.js").ValidateHook} */
export function validate({ object, oldObject }, { cluster }) {
  const missing = policyOf(object, cluster).required.filter((key) => !object.metadata.labels?.[key]);
  const message = `is required in the namespace ${object.metadata.namespace}`;
  const errors = [];
  const warnings = [];
  for (const key of missing) {
    // A Deployment from before the policy can still be rolled out, or rolled back.
    if (oldObject && !oldObject.metadata.labels?.[key]) {
      warnings.push(`the label ${key} ${message}`);
    } else {
      errors.push({ field: `metadata.labels[${key}]`, message });
    }
  }
  return { errors, warnings };
}

/**
 * @param {import("./wasmcontroller.js").KubernetesObject} object
 * @param {import("./wasmcontroller.js").Cluster} cluster
 */
function policyOf(object, cluster) {
  const namespace = cluster.get("v1", "Namespace", object.metadata.namespace ?? "default")?.metadata;
  const keys = namespace?.annotations?.[ANNOTATION] ?? "";
  return { required: keys.split(/[\s,]+/).filter(Boolean), defaults: namespace?.labels ?? {} };
}
