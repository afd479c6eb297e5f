// TextEncoder and TextDecoder, for UTF-8.

import native from "wasmcontroller:engine/native";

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
