// The engine's exports. host/sandbox/wit/engine.wit describes them.

import { withReplies } from "./answers.js";
import { Rejection, context } from "./context.js";
import { format } from "./format.js";
import { installGlobals } from "./globals.js";
import { check, serve } from "./webhook.js";

const SYNC_HOOKS = ["sync", "finalize"];
const WEBHOOKS = ["validate", "mutate", "convert", "query"];
/** What an error suggests to a hook that returned no object. */
const EXAMPLES = /** @type {Record<string, string>} */ ({
  sync: "{children: []}",
  finalize: "{children: []}",
  validate: "{errors: []}",
  mutate: "{object}",
  convert: "{object}",
  query: "{items: []}",
});
// Called by another name, eval sees only the global scope.
// oxlint-disable-next-line no-eval
const evaluate = eval;
const { parse, stringify } = JSON;

/** @typedef {(name: unknown) => unknown} Require */

installGlobals();

/** @type {Function} The script's top level. */
let topLevel;

/** @param {string} script */
export function compile(script) {
  try {
    topLevel = evaluate(script);
  } catch (error) {
    topLevel = () => {
      throw error;
    };
  }
}

/**
 * @param {string} options
 * @param {string} request
 * @returns {Promise<[string, string, string]>}
 */
export async function run(options, request) {
  try {
    const { hook, webhook } = parse(options);
    if (webhook) return await (hook === null ? check(exportsOf) : serve(exportsOf, request));
    const hooks = await load();
    if (hook === null) return ["ok", stringify([...hooks.keys()]), ""];

    const document = SYNC_HOOKS.includes(hook) ? withReplies(parse(request)) : parse(request);
    const response = await hooks.get(hook)?.(document, context);
    const isAdmission = hook === "validate" || hook === "mutate";
    if (isAdmission && (response === undefined || response === null)) return ["ok", "{}", ""];
    if (response === null || typeof response !== "object") {
      const message = `${hook} returned ${format([response], true)}: return an object, such as ${EXAMPLES[hook]}`;
      return ["retry", message.toWellFormed(), ""];
    }
    return ["ok", stringify(response) ?? "null", ""];
  } catch (error) {
    if (error instanceof Rejection) return ["reject", error.message.toWellFormed(), ""];
    const stack = error instanceof Error ? String(error.stack) : "";
    const message = error instanceof Error ? format([error]) : `the script threw ${format([error], true)}`;
    return ["retry", message.toWellFormed(), stack.toWellFormed()];
  }
}

/**
 * Runs the script's top level. The host has wrapped it in a function that takes the CommonJS
 * variables and resolves to the ES exports.
 *
 * @param {Require} require
 * @returns {Promise<any[]>} Each value that may hold the script's exports.
 */
async function exportsOf(require) {
  const module = { exports: /** @type {any} */ ({}) };
  const exported = await topLevel.call(module.exports, module, module.exports, require);
  return [exported, exported?.default, module.exports, module.exports?.default];
}

/** @returns {Promise<Map<string, Function>>} */
async function load() {
  const owners = await exportsOf(refuseModule);
  const hooks = new Map();
  for (const name of SYNC_HOOKS) {
    const owner = owners.find((candidate) => candidate?.[name] !== undefined);
    if (owner === undefined) continue;
    if (typeof owner[name] !== "function") throw new TypeError(`the export ${name} is not a function`);
    hooks.set(name, owner[name].bind(owner));
  }
  // Only the host knows whether the rule asks for these, so anything else under such a name is no error.
  for (const name of WEBHOOKS) {
    const owner = owners.find((candidate) => typeof candidate?.[name] === "function");
    if (owner !== undefined) hooks.set(name, owner[name].bind(owner));
  }
  return hooks;
}

/** @param {unknown} name */
function refuseModule(name) {
  throw new Error(`cannot require ${format([name], true)}: a script is one file, so bundle it first, as with esbuild`);
}
