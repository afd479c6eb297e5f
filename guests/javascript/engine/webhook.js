// Calls a script that was written as a webhook: `module.exports = async function (context)`.

import { format } from "./format.js";
import { installNode } from "./node.js";

const { parse, stringify } = JSON;
const FRAME = /^\s+at .*$\n?/gm;

/** @typedef {[string, string, string]} Ending */
/** @typedef {(require: (name: unknown) => unknown) => Promise<any[]>} Evaluate */

/**
 * Finds the faults that no environment could put right.
 *
 * @param {Evaluate} evaluate
 * @returns {Promise<Ending>}
 */
export async function check(evaluate) {
  let owners;
  try {
    owners = await evaluate(installNode({}));
  } catch (/** @type {any} */ error) {
    if (error?.code === "MODULE_NOT_FOUND") throw error;
  }
  if (owners?.every((owner) => !isFunction(owner) && !Object.values(owner ?? {}).some(isFunction))) {
    throw new TypeError("the script exports no handler: write module.exports = async function (context) {...}");
  }
  return ["ok", '["sync"]', ""];
}

/**
 * @param {Evaluate} evaluate
 * @param {string} post A line of JSON with `hook`, `path` and `env`, then the body.
 * @returns {Promise<Ending>}
 */
export async function serve(evaluate, post) {
  const end = post.indexOf("\n");
  const { hook, path, env } = parse(post.slice(0, end));
  const owners = await evaluate(installNode(env));
  const [pathname] = path.split("?");
  const named = [pathname.split("/")[1], hook].flatMap((name) =>
    owners.map((owner) => (owner && Object.hasOwn(owner, name) ? owner[name] : undefined)),
  );
  const handler = [...owners, ...named].find(isFunction);
  if (handler === undefined) throw new TypeError(`the script exports no handler for ${path}`);

  const headers = { "content-type": "application/json" };
  const request = { method: "POST", url: path, path: pathname, headers, body: parse(post.slice(end + 1)) };
  /** @type {any} */
  let calledBack;
  const callback = (/** @type {unknown} */ status, /** @type {unknown} */ body) => void (calledBack = { status, body });
  const reply = (await handler({ request }, callback)) ?? calledBack;
  if (typeof reply?.status !== "number" && reply?.status !== "200") {
    throw new TypeError("the handler must resolve to a reply with a status, such as {status: 200, body: {...}}");
  }
  const { status, body } = reply;
  if (Number(status) === 200) {
    const isText = typeof body === "string" || body instanceof Uint8Array;
    return ["ok", (isText ? String(body) : (stringify(body) ?? "")).toWellFormed(), ""];
  }
  // Handlers often catch an error and reply with its stack.
  const said = (body instanceof Error ? String(body.stack) : format([body ?? ""])).toWellFormed();
  return ["retry", `HTTP ${status}: ${said.replace(FRAME, "").trim()}`, said];
}

/** @param {unknown} value */
function isFunction(value) {
  return typeof value === "function";
}
