// Serves the hook at the path in the first argument over HTTP, and prints the port.

import { createServer } from "node:http";

const { sync } = await import(String(process.argv[2]));

const server = createServer((request, response) => {
  /** @type {Buffer[]} */
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => response.end(JSON.stringify(sync(JSON.parse(Buffer.concat(chunks).toString())))));
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port));
