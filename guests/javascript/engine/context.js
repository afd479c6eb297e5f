// The second argument of a hook.

import cluster from "wasmcontroller:controller/cluster@1.0.0";
import host from "wasmcontroller:controller/host@1.0.0";
import http from "wasmcontroller:controller/http@1.0.0";
import native from "wasmcontroller:engine/native";

import { withJson } from "./answers.js";
import { format } from "./format.js";

export class Rejection extends Error {}

class LookupError extends Error {
  /**
   * @param {"undeclared" | "invalid"} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "LookupError";
    this.code = code;
  }
}

/**
 * @param {string} what
 * @param {unknown} value
 * @param {"lookup" | "read"} owner
 */
function argument(what, value, owner = "lookup") {
  if (typeof value === "string") return value.toWellFormed();
  throw new LookupError("invalid", `a ${owner}'s ${what} must be a string, not ${format([value])}`);
}

/** @param {unknown} options */
function readOptions(options) {
  try {
    return JSON.stringify(options ?? {}) ?? "null";
  } catch (error) {
    throw new LookupError("invalid", `a read's options are not JSON: ${format([error])}`);
  }
}

/** @param {() => string | null | undefined} ask */
function lookUp(ask) {
  let answer;
  try {
    answer = ask();
  } catch (/** @type {any} */ error) {
    const refusal = error?.payload ?? error;
    throw typeof refusal?.tag === "string" ? new LookupError(refusal.tag, refusal.val) : error;
  }
  return JSON.parse(answer ?? "null");
}

/** @param {import("wasmcontroller:controller/host@1.0.0").Level} level */
function logger(level) {
  return (/** @type {unknown[]} */ ...values) => host.log(level, format(values).toWellFormed());
}

/** @type {import("../wasmcontroller.js").Context} */
export const context = {
  cluster: {
    get(apiVersion, kind, name, namespace) {
      const scope = namespace === undefined || namespace === null ? null : argument("namespace", namespace);
      return lookUp(() =>
        cluster.get(argument("apiVersion", apiVersion), argument("kind", kind), argument("name", name), scope),
      );
    },
    list(apiVersion, kind, options) {
      const text = JSON.stringify(options ?? {}) ?? "null";
      return lookUp(() => cluster.list(argument("apiVersion", apiVersion), argument("kind", kind), text));
    },
  },

  http: {
    get(endpoint, path, options) {
      const read = () =>
        http.read(argument("endpoint", endpoint, "read"), argument("path", path, "read"), readOptions(options));
      return withJson(lookUp(read));
    },
  },

  log: Object.assign(logger("info"), {
    debug: logger("debug"),
    info: logger("info"),
    warn: logger("warn"),
    error: logger("error"),
  }),

  reject(message) {
    throw new Rejection(format([message]));
  },

  findChild(request, kind, name) {
    for (const [key, children] of Object.entries(request.children)) {
      if ((key === kind || key.split(".")[0] === kind) && Object.hasOwn(children, name)) return children[name];
    }
    return null;
  },

  condition(object, type) {
    const conditions = object?.status?.conditions;
    return (Array.isArray(conditions) ? conditions.find((entry) => entry?.type === type) : null) ?? null;
  },

  sha256(text) {
    if (typeof text !== "string") throw new TypeError(`sha256 takes a string, not ${format([text])}`);
    return native.sha256(text.toWellFormed());
  },
};
