// The parts of Node.js that webhooks lean on.

import { context } from "./context.js";
import { TextDecoder, TextEncoder } from "./encoding.js";
import { format } from "./format.js";
import { crypto } from "./random.js";

/** @type {any} */
const Bytes = Uint8Array;

class Buffer extends Bytes {
  /** @param {any} source */
  static from(source, encoding = "utf8") {
    return new Buffer(typeof source === "string" ? codec(encoding).read(source) : source);
  }

  /** @param {Uint8Array[]} parts */
  static concat(parts) {
    return new Buffer(parts.flatMap((part) => [...part]));
  }

  /** @param {string} text */
  static byteLength(text, encoding = "utf8") {
    return Buffer.from(text, encoding).length;
  }

  /** @param {unknown} value */
  static isBuffer(value) {
    return value instanceof Buffer;
  }

  /** @param {any[]} source */
  constructor(...source) {
    super(...(typeof source[0] === "string" ? [codec(source[1] ?? "utf8").read(source[0])] : source));
  }

  toString(encoding = "utf8") {
    return codec(encoding).write(new Bytes(this));
  }
}

/** @param {string} text */
function fromBase64(text) {
  return Bytes.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/").replace(/[^\w+/]/g, ""));
}

/**
 * @param {string} encoding
 * @returns {{read(text: string): Uint8Array, write(bytes: any): string}}
 */
function codec(encoding) {
  switch (encoding.toLowerCase()) {
    case "utf8":
    case "utf-8":
      return { read: (text) => new TextEncoder().encode(text), write: (bytes) => new TextDecoder().decode(bytes) };
    case "base64":
      return { read: fromBase64, write: (bytes) => bytes.toBase64() };
    case "base64url":
      return { read: fromBase64, write: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) };
    case "hex":
      return { read: (text) => Bytes.fromHex(text), write: (bytes) => bytes.toHex() };
    case "ascii":
    case "binary":
    case "latin1":
      return {
        read: (text) => Uint8Array.from(text.split(""), (unit) => unit.charCodeAt(0)),
        write: (bytes) => Array.from(bytes, (/** @type {number} */ byte) => String.fromCharCode(byte)).join(""),
      };
    default:
      throw new TypeError(`Buffer has no encoding ${encoding}`);
  }
}

/** @param {string} algorithm */
function createHash(algorithm) {
  if (!/^sha-?256$/i.test(algorithm)) throw new RangeError(`createHash has only sha256, not ${algorithm}`);
  /** @type {any[]} */
  const parts = [];
  return {
    /** @param {unknown} data */
    update(data, encoding = "utf8") {
      parts.push(Buffer.from(data, encoding));
      return this;
    },
    /** @param {string} [encoding] */
    digest(encoding) {
      const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(new Bytes(Buffer.concat(parts)));
      const digest = Buffer.from(context.sha256(text), "hex");
      return encoding === undefined ? digest : digest.toString(encoding);
    },
  };
}

/** @param {(text: string) => void} log */
function stream(log) {
  return { write: (/** @type {unknown} */ text) => log(String(text).trimEnd()) };
}

/** @param {any} frame */
function frameLine(frame) {
  return `    at ${frame.getFileName()}:${frame.getLineNumber()}:${frame.getColumnNumber()}`;
}

/**
 * Installs the globals, and returns `require`.
 *
 * @param {Record<string, string>} env
 */
export function installNode(env) {
  const process = { env, argv: [], stdout: stream(context.log.info), stderr: stream(context.log.error), on() {} };
  Object.assign(globalThis, { Buffer, global: globalThis, process });
  // In Node.js a stack starts with the message, and handlers report nothing else.
  Object.assign(Error, {
    prepareStackTrace: (/** @type {unknown} */ error, /** @type {any[]} */ frames) =>
      [error, ...frames.map(frameLine)].join("\n"),
  });

  /** @type {Record<string, unknown>} */
  const modules = {
    buffer: { Buffer },
    crypto: {
      createHash,
      randomBytes: (/** @type {number} */ length) => Buffer.from(crypto.getRandomValues(new Uint8Array(length))),
      randomUUID: () => crypto.randomUUID(),
    },
    process,
    util: { inspect: (/** @type {unknown} */ value) => format([value], true), TextDecoder, TextEncoder },
  };
  return (/** @type {unknown} */ name) => {
    const bare = String(name).replace(/^node:/, "");
    if (Object.hasOwn(modules, bare)) return modules[bare];
    const cause = `a script has only ${Object.keys(modules).join(", ")}, so bundle the rest, as with esbuild`;
    throw Object.assign(new Error(`cannot require ${format([name], true)}: ${cause}`), { code: "MODULE_NOT_FOUND" });
  };
}
