// The script's probes on the bare WIT world, with no SDK.

import { get, list } from "wasmcontroller:controller/cluster@1.0.0";
import { log } from "wasmcontroller:controller/host@1.0.0";
import { read } from "wasmcontroller:controller/http@1.0.0";

import * as hooks from "./hook.js";

class Rejection extends Error {}

function lookUp(ask) {
  try {
    return JSON.parse(ask() ?? "null");
  } catch (error) {
    throw Object.assign(new Error(error.payload.val), { code: error.payload.tag });
  }
}

function withJson(answer) {
  return { ...answer, json: () => JSON.parse(answer.body) };
}

const context = {
  cluster: {
    get: (apiVersion, kind, name, namespace) => lookUp(() => get(apiVersion, kind, name, namespace)),
    list: (apiVersion, kind, options = {}) => lookUp(() => list(apiVersion, kind, JSON.stringify(options))),
  },
  http: {
    get: (endpoint, path, options = {}) => withJson(lookUp(() => read(endpoint, path, JSON.stringify(options)))),
  },
  log: Object.fromEntries(["debug", "info", "warn", "error"].map((level) => [level, (text) => log(level, text)])),
  reject(message) {
    throw new Rejection(message);
  },
};

function call(hook, document) {
  try {
    const request = JSON.parse(document);
    if (hook === "sync" || hook === "finalize") {
      const replies = Object.entries(request.replies ?? {}).map(([name, reply]) => [name, withJson(reply)]);
      request.replies = Object.fromEntries(replies);
    }
    return JSON.stringify(hooks[hook](request, context) ?? {});
  } catch (error) {
    throw { tag: error instanceof Rejection ? "reject" : "retry", val: String(error.message ?? error) };
  }
}

export const reconcile = {
  implemented: () => ["sync", "finalize", "validate", "mutate", "convert", "query"],
  sync: (request) => call("sync", request),
  finalize: (request) => call("finalize", request),
};

export const dispatch = { call };
