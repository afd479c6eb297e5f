// UTF-8 and base64.

import native from "wasmcontroller:engine/native";

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

export class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return new Uint8Array(native.encodeUtf8(String(text).toWellFormed()));
  }
}

export class TextDecoder {
  encoding = "utf-8";

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`TextDecoder reads only UTF-8, not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBuffer | ArrayBufferView} input */
  decode(input = new ArrayBuffer(0), { stream = false } = {}) {
    if (stream) throw new TypeError("TextDecoder cannot stream");
    const isView = ArrayBuffer.isView(input);
    if (!isView && !(input instanceof ArrayBuffer)) throw new TypeError("decode takes a buffer or a typed array");
    const bytes = isView ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength) : new Uint8Array(input);
    const text = native.decodeUtf8(bytes.slice());
    if (this.fatal && text.includes("\ufffd") && String(new TextEncoder().encode(text)) !== String(bytes)) {
      throw new TypeError("the bytes are not UTF-8");
    }
    return !this.ignoreBOM && text.startsWith("\ufeff") ? text.slice(1) : text;
  }
}

/** @param {string} message */
function invalidCharacter(message) {
  return Object.assign(new Error(message), { name: "InvalidCharacterError" });
}

/** @param {unknown} data */
export function btoa(data) {
  const text = String(data);
  if (/[\u0100-\uffff]/.test(text)) throw invalidCharacter("btoa takes Latin-1: encode other text with TextEncoder first");
  const groups = [];
  for (let at = 0; at < text.length; at += 3) {
    const bits = (text.charCodeAt(at) << 16) | (text.charCodeAt(at + 1) << 8) | text.charCodeAt(at + 2);
    const third = at + 1 < text.length ? DIGITS[(bits >> 6) & 63] : "=";
    const fourth = at + 2 < text.length ? DIGITS[bits & 63] : "=";
    groups.push(DIGITS[bits >> 18] + DIGITS[(bits >> 12) & 63] + third + fourth);
  }
  return groups.join("");
}

/** @param {unknown} data */
export function atob(data) {
  let text = String(data).replace(/[\t\n\f\r ]/g, "");
  if (text.length % 4 === 0) text = text.replace(/==?$/, "");
  if (text.length % 4 === 1 || /[^A-Za-z0-9+/]/.test(text)) throw invalidCharacter("the text is not base64");
  const groups = [];
  for (let at = 0; at < text.length; at += 4) {
    let bits = 0;
    for (let next = at; next < at + 4; next++) bits = (bits << 6) | DIGITS.indexOf(text[next] ?? "A");
    groups.push(String.fromCharCode(bits >> 16, (bits >> 8) & 255, bits & 255));
  }
  return groups.join("").slice(0, Math.floor((text.length * 3) / 4));
}
