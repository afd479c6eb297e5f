// Values as text, for logs and error messages.

/**
 * Joins values as `console.log` does, with its `%s`, `%d` and `%o` placeholders.
 *
 * @param {unknown[]} values
 * @param {boolean} quoteStrings
 */
export function format(values, quoteStrings = false) {
  const rest = [...values];
  if (typeof rest[0] === "string" && rest.length > 1) {
    const template = /** @type {string} */ (rest.shift());
    const filled = template.replace(/%[sdifjoO%]/g, (placeholder) => {
      if (placeholder === "%%") return "%";
      return rest.length > 0 ? show(rest.shift()) : placeholder;
    });
    rest.unshift(filled);
  }
  const words = rest.map((value) => (quoteStrings && typeof value === "string" ? JSON.stringify(value) : show(value)));
  return words.join(" ");
}

/** @param {unknown} value */
function show(value) {
  if (typeof value === "function") return "a function";
  try {
    if (typeof value !== "object" || value instanceof Error || value instanceof RegExp) return String(value);
    return JSON.stringify(value, plain);
  } catch {
    // It is circular, or one of its getters threw.
    return Object.prototype.toString.call(value);
  }
}

/**
 * @param {string} _key
 * @param {unknown} value
 */
function plain(_key, value) {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" || value instanceof Error ? String(value) : value;
}
