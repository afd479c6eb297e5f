// structuredClone, without transfer.

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/** @param {unknown} value */
export function structuredClone(value) {
  return clone(value, new Map());
}

/**
 * @param {any} value
 * @param {Map<object, unknown>} copies
 * @returns {any}
 */
function clone(value, copies) {
  const opaque = value instanceof Promise || value instanceof WeakMap || value instanceof WeakSet;
  if (opaque || typeof value === "function" || typeof value === "symbol") {
    throw new DOMException(`this ${typeof value} cannot be cloned`, "DataCloneError");
  }
  if (value === null || typeof value !== "object") return value;
  if (copies.has(value)) return copies.get(value);

  const copy = shell(value, copies);
  copies.set(value, copy);
  if (value instanceof Map) {
    for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  } else if (value instanceof Set) {
    for (const item of value) copy.add(clone(item, copies));
  } else if (Array.isArray(copy) || copy.constructor === Object) {
    for (const key of Object.keys(value)) {
      const item = clone(value[key], copies);
      if (key === "__proto__") {
        Object.defineProperty(copy, key, { value: item, writable: true, enumerable: true, configurable: true });
      } else {
        copy[key] = item;
      }
    }
  }
  return copy;
}

/**
 * A copy of everything but the members, which may refer back to it.
 *
 * @param {any} value
 * @param {Map<object, unknown>} copies
 * @returns {any}
 */
function shell(value, copies) {
  if (Array.isArray(value)) return Object.assign([], { length: value.length });
  if (Object.getPrototypeOf(value) === Object.prototype) return {};
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (ArrayBuffer.isView(value)) {
    const { constructor: View, length, byteLength } = /** @type {any} */ (value);
    return new View(clone(value.buffer, copies), value.byteOffset, length ?? byteLength);
  }
  if (value instanceof Error) {
    const Kind = ERRORS.find((kind) => kind.name === value.name) ?? Error;
    return Object.assign(new Kind(value.message), { stack: value.stack });
  }
  if ([Number, String, Boolean].includes(value.constructor)) return Object(value.valueOf());
  return {};
}
