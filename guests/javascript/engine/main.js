// The engine's exports. host/sandbox/wit/engine.wit describes them.

import { withReplies } from "./answers.js";
import { Rejection, context } from "./context.js";
import { format } from "./format.js";
import { installGlobals } from "./globals.js";
import { check, serve } from "./metacontroller/webhook.js";
import { evaluate } from "./modules.js";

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
const globalEval = eval;
const { parse, stringify } = JSON;

/** The host limits the size of the list of hooks, so only a few short names of other exports go into it. */
const OTHER_EXPORTS = { count: 100, length: 12 };

installGlobals();

// QuickJS collects garbage when its heap passes a mark, and then sets that at one and a half times the heap. Each call starts
// from the heap and the mark that the engine's build leaves, so if they were close, each would pay for a collection. These
// objects move the mark up. They are freed at once, and their space spares most calls from growing the memory.
Array.from({ length: 3000 }, () => ({}));

/** @type {() => import("./modules.js").Script} Returns the script, or throws the reason that it did not compile. */
let compiled;

/** @param {string} text */
export function compile(text) {
  try {
    const script = globalEval(text);
    compiled = () => script;
  } catch (error) {
    compiled = () => {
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
    if (webhook) return await (hook === null ? check(compiled()) : serve(compiled(), request));
    const owners = await evaluate(compiled());
    if (hook === null) {
      const hooks = [...SYNC_HOOKS, ...WEBHOOKS].filter((name) => findHook(owners, name) !== undefined);
      return ["ok", stringify([...hooks, ...otherExports(owners)]), ""];
    }

    const document = SYNC_HOOKS.includes(hook) ? withReplies(parse(request)) : parse(request);
    const response = await findHook(owners, hook)?.(document, context);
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
 * @param {any[]} owners Each value that may hold the script's exports.
 * @param {string} name
 * @returns {Function | undefined}
 */
function findHook(owners, name) {
  for (const owner of owners) {
    const value = owner?.[name];
    if (typeof value === "function") return value.bind(owner);
    // Only the host knows whether the rule asks for a webhook, so anything else under such a name is no error.
    if (value !== undefined && SYNC_HOOKS.includes(name)) throw new TypeError(`the export ${name} is not a function`);
  }
  return undefined;
}

/**
 * The names among which the host looks for a misspelt hook.
 *
 * @param {any[]} owners
 */
function otherExports(owners) {
  const names = owners.flatMap((owner) => (typeof owner === "object" && owner !== null ? Object.keys(owner) : []));
  const hooks = new Set([...SYNC_HOOKS, ...WEBHOOKS]);
  const isShortWord = (/** @type {string} */ name) => name.length <= OTHER_EXPORTS.length && /^[a-z]\w+$/i.test(name);
  return names.filter((name) => isShortWord(name) && !hooks.has(name)).slice(0, OTHER_EXPORTS.count);
}
