/** @type {import("./wasmcontroller.js").ValidateHook} */
export function validate({ object: { spec } }) {
  const errors = [];
  if (spec.replicas % 2 === 0) errors.push({ field: "spec.replicas", message: "must be odd" });
  if (!spec.image.includes(":")) errors.push({ field: "spec.image", message: "must have a tag" });
  return { errors };
}
