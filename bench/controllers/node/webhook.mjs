// Serves the hook at the path in the first argument over HTTP, and prints the port.

import { createServer } from "node:http";

const { sync } = await import(String(process.argv[2]));

const server = createServer((request, response) => {
  let body = "";
  request.setEncoding("utf8").on("data", (chunk) => (body += chunk));
  request.on("end", () => response.end(JSON.stringify(sync(JSON.parse(body)))));
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port));
