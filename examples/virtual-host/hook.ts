// Keeps a virtual host, a user and its permissions in RabbitMQ, and the user's login in a Secret.

import type { Context, HttpRequest, KubernetesObject, Request, Response } from "./wasmcontroller.js";

const HASHING_ALGORITHM = "rabbit_password_hashing_sha256";

export function sync(request: Request, context: Context): Response {
  const { parent, config } = request;
  const { name, paths } = locate(parent);
  const vhost = read(context, paths.vhost);
  const user = read(context, paths.user);
  if (isForeign(vhost, config.ownerTag) || isForeign(user, config.ownerTag)) {
    throw new Error(`RabbitMQ already has a virtual host or a user ${name}, without the tag ${config.ownerTag}`);
  }
  const permissions = read(context, paths.permissions);

  // The host writes the Secret before it sends any request, so RabbitMQ never has a password that is not stored.
  const password = storedPassword(context.findChild(request, "Secret", secretName(parent))) || newPassword();
  const wantedVhost = { description: parent.spec.description, tags: vhost?.tags ?? [config.ownerTag] };
  const wantedUser = {
    password_hash: passwordHash(context, name, password),
    hashing_algorithm: HASHING_ALGORITHM,
    // Any other tag, such as administrator, would be a right that nobody asked for.
    tags: [config.ownerTag],
  };
  return {
    children: [secret(request, name, password)],
    status: { vhost: name },
    requests: [
      ...putIfDifferent("put-vhost", paths.vhost, vhost, wantedVhost),
      ...putIfDifferent("put-user", paths.user, user, wantedUser),
      ...putIfDifferent("put-permissions", paths.permissions, permissions, parent.spec.permissions),
    ],
  };
}

export function finalize({ parent, config }: Request, context: Context): Response {
  const { paths } = locate(parent);
  const requests: HttpRequest[] = [];
  // The permissions go with either of these.
  for (const kind of ["user", "vhost"] as const) {
    const path = paths[kind];
    if (read(context, path)?.tags.includes(config.ownerTag)) {
      // Somebody may delete it between the read and the request.
      requests.push({ name: `delete-${kind}`, endpoint: "rabbitmq", method: "DELETE", path, accept: [404] });
    }
  }
  return { requests, finalized: true };
}

/** No Kubernetes name has a slash, so no two parents get the same name in RabbitMQ. */
function locate({ metadata }: Request["parent"]) {
  const name = `${metadata.namespace}/${metadata.name}`;
  const segment = encodeURIComponent(name);
  const paths = {
    vhost: `vhosts/${segment}`,
    user: `users/${segment}`,
    permissions: `permissions/${segment}/${segment}`,
  };
  return { name, paths };
}

type Resource = Record<string, any>;

/** Only a 404 means that there is no such thing. */
function read({ http }: Context, path: string): Resource | null {
  const answer = http.get("rabbitmq", path);
  if (answer.status === 404) return null;
  if (answer.status !== 200) throw new Error(`RabbitMQ answered ${answer.status} to GET ${path}`);
  return answer.json();
}

function isForeign(found: Resource | null, ownerTag: string): boolean {
  return found !== null && !found.tags.includes(ownerTag);
}

function putIfDifferent(name: string, path: string, found: Resource | null, wanted: Resource): HttpRequest[] {
  const put = { name, endpoint: "rabbitmq", method: "PUT", path, json: wanted };
  // With this header RabbitMQ refuses to overwrite what somebody else has made since the read.
  if (found === null) return [{ ...put, headers: { "If-None-Match": "*" } }];
  const isSame = Object.keys(wanted).every((key) => JSON.stringify(found[key]) === JSON.stringify(wanted[key]));
  return isSame ? [] : [put];
}

function storedPassword(stored: KubernetesObject | null): string {
  return new TextDecoder().decode(Uint8Array.fromBase64(stored?.data?.password ?? ""));
}

function newPassword(): string {
  return crypto.getRandomValues(new Uint8Array(24)).toHex();
}

/**
 * RabbitMQ stores four bytes of salt, and the SHA-256 of the salt and the password. The salt here follows from the user's
 * name, so a password that was changed by hand shows as another hash.
 */
function passwordHash({ sha256 }: Context, name: string, password: string): string {
  const salt = sha256(name).slice(0, 4);
  const digest = Uint8Array.fromHex(sha256(salt + password));
  return Uint8Array.of(...new TextEncoder().encode(salt), ...digest).toBase64();
}

function secretName({ metadata }: Request["parent"]): string {
  return `${metadata.name}-rabbitmq`;
}

function secret({ parent, config }: Request, name: string, password: string): KubernetesObject {
  const { host, port } = config;
  const login = `${encodeURIComponent(name)}:${encodeURIComponent(password)}`;
  const uri = `amqp://${login}@${host}:${port}/${encodeURIComponent(name)}`;
  return {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: secretName(parent) },
    stringData: { host, port: String(port), vhost: name, username: name, password, uri },
  };
}
