// Types for a wasmcontroller hook in JavaScript or TypeScript. Keep this file beside the script.

export interface Metadata {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  [field: string]: any;
}

export interface KubernetesObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  [field: string]: any;
}

export interface Request {
  parent: KubernetesObject;
  /**
   * By kind, as "Deployment.apps/v1" or "Service.v1", then by name. A child in another namespace than
   * its parent's is under "NAMESPACE/NAME".
   */
  children: Record<string, Record<string, KubernetesObject>>;
  /** The rule's `config`. */
  config: Record<string, any>;
  finalizing: boolean;
  /** Only while finalizing. */
  reason?: "Deleted" | "Unselected";
  /** What came of the `requests` that the host has just sent, by name. One that was not sent is absent. */
  replies: Record<string, Reply | undefined>;
}

export interface Event {
  type?: "Normal" | "Warning";
  reason: string;
  message?: string;
}

export interface Response {
  /** Every child that should exist. Absent leaves the children as they are, and `[]` deletes them. */
  children?: KubernetesObject[];
  /** All of the parent's status that this rule owns. */
  status?: Record<string, unknown>;
  /** A partial parent, within the rule's `parent.patch`. */
  patch?: Record<string, unknown>;
  events?: Event[];
  /** Writes to the rule's `endpoints`, which the host sends in order. Each must be safe to repeat. */
  requests?: HttpRequest[];
  resyncAfterSeconds?: number;
  /** From `finalize`: delete what is left, then release the parent. */
  finalized?: boolean;
  /** Deletes the parent, after the other writes. The rule must have `parent.delete: true`. */
  deleteParent?: boolean;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  [field: string]: any;
}

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: "In" | "NotIn" | "Exists" | "DoesNotExist"; values?: string[] }[];
}

export interface ListOptions {
  labelSelector?: string | LabelSelector;
  /** The parent's by default, and "*" for all. */
  namespace?: string;
}

/** What a refused lookup, or a refused read of an endpoint, throws. */
export interface LookupError extends Error {
  /** The rule does not grant it, or its arguments are malformed. */
  code: "undeclared" | "invalid";
}

/** Reads of the kinds under the rule's `reads`. The parent is synced again when an answer changes. */
export interface Cluster {
  /** Null if the object does not exist. The namespace defaults to the parent's. */
  get(apiVersion: string, kind: string, name: string, namespace?: string | null): KubernetesObject | null;
  /** Sorted by namespace and name. */
  list(apiVersion: string, kind: string, options?: ListOptions): KubernetesObject[];
}

export interface HttpOptions {
  /** "GET" by default. For a read, it must be among the endpoint's `readMethods`. */
  method?: string;
  /** The host encodes these. */
  query?: Record<string, string | string[]>;
  headers?: Record<string, string>;
  body?: string;
  /** In place of `body`: a value that is sent as application/json. */
  json?: unknown;
  /** A DNS label for each of the hook's placeholders in the endpoint's `url`. */
  labels?: Record<string, string>;
}

/** A write to an endpoint. */
export interface HttpRequest extends HttpOptions {
  /** The key of its reply. */
  name: string;
  endpoint: string;
  method: string;
  /** Relative to the endpoint's `url`. */
  path: string;
  /** Statuses that count as success besides 2xx. */
  accept?: number[];
}

/** What an endpoint said, whatever the status. */
export interface Answer {
  status: number;
  /** The names are in lower case. */
  headers: Record<string, string>;
  body: string;
  /** Parses the body. */
  json(): any;
}

/** A request that got no answer. It may or may not have taken effect. */
export interface NoAnswer {
  error: string;
  status?: undefined;
  headers?: undefined;
  body?: undefined;
  /** Throws, as there is no body. */
  json(): never;
}

export type Reply = ((Answer & { error?: undefined }) | NoAnswer) & {
  /** The parent's `metadata.generation` when the hook returned the request. It may have been edited since. */
  generation?: number;
};

/** Reads of the services under the rule's `endpoints`. A read is not a subscription. */
export interface Http {
  /** `path` is relative to the endpoint's `url`. Any status is an answer. With no answer, the host ends the call. */
  get(endpoint: string, path: string, options?: HttpOptions): Answer;
}

/** Adds a line to the host's log. Calling it is the same as `info`. */
export interface Log {
  (...values: unknown[]): void;
  debug(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
}

export interface Context {
  cluster: Cluster;
  http: Http;
  log: Log;
  /**
   * Throws. A sync then fails with no retry until the parent, a child or a lookup changes. In a hook that answers the
   * API server, it refuses the request with this message.
   */
  reject(message: string): never;
  /** `kind` is bare, as "Deployment", or a key of `request.children`. */
  findChild(request: Request, kind: string, name: string): KubernetesObject | null;
  /** The entry of `status.conditions` that has this type. */
  condition(object: { [field: string]: any } | null | undefined, type: string): Condition | null;
  /** The SHA-256 of the text's UTF-8, in lower-case hex. */
  sha256(text: string): string;
}

/** The type of the exports `sync` and `finalize`. */
export type Hook = (request: Request, context: Context) => Response | Promise<Response>;

/** Who made a request, as the API server has authenticated them. */
export interface User {
  username: string;
  uid: string;
  groups: string[];
  extra: Record<string, string[]>;
}

export type Operation = "CREATE" | "UPDATE" | "DELETE";

/** What `validate` and `mutate` are given. If the rule's `operations` has DELETE, use `AdmissionRequest<Operation>`. */
export interface AdmissionRequest<Asked extends Operation = "CREATE" | "UPDATE"> {
  operation: Asked;
  /** The object as it would be stored. */
  object: Asked extends "DELETE" ? null : KubernetesObject;
  /** The object as it is stored. Null for a CREATE. */
  oldObject: KubernetesObject | null;
  user: User;
  dryRun: boolean;
  /** The rule's `config`. */
  config: Record<string, any>;
}

export interface FieldError {
  /** Such as "spec.size". */
  field?: string;
  message: string;
}

export interface ValidateResponse {
  /** The request is refused if there is any. */
  errors?: FieldError[];
  /** Shown to the user, whether or not the request is refused. */
  warnings?: string[];
}

export interface MutateResponse {
  /** The whole object, as it should be stored. Without it, nothing changes. */
  object?: KubernetesObject;
  warnings?: string[];
}

export interface ConvertRequest {
  /** Any field but `apiVersion`, `kind` and `metadata` may be missing, even a required one or the name. */
  object: { apiVersion: string; kind: string; metadata: Partial<Metadata>; [field: string]: any };
  /** The version that is wanted. */
  apiVersion: string;
  /** The rule's `config`. */
  config: Record<string, any>;
}

export interface ConvertResponse {
  /** The host sets its `apiVersion` and `kind`, and all of its metadata but the labels and annotations. */
  object: Record<string, any>;
}

export interface QueryRequest {
  /** Absent for a list. */
  name?: string;
  /** Absent for a cluster-scoped kind, and for a list of all namespaces. */
  namespace?: string;
  user: User;
  /** The rule's `config`. */
  config: Record<string, any>;
}

export interface QueryResponse {
  /** The host sets each one's `apiVersion` and `kind`, and leaves out those that were not asked for. */
  items: { metadata: Metadata; [field: string]: any }[];
}

/** The type of the export `validate`. Returning nothing allows the request. */
export type ValidateHook<Asked extends Operation = "CREATE" | "UPDATE"> = (
  request: AdmissionRequest<Asked>,
  context: Context,
) => ValidateResponse | void | Promise<ValidateResponse | void>;

/** The type of the export `mutate`. Returning nothing changes nothing, even if `object` was edited in place. */
export type MutateHook = (
  request: AdmissionRequest,
  context: Context,
) => MutateResponse | void | Promise<MutateResponse | void>;

/** The type of the export `convert`, which may read nothing. */
export type ConvertHook = (
  request: ConvertRequest,
  context: Omit<Context, "cluster" | "http">,
) => ConvertResponse | Promise<ConvertResponse>;

/** The type of the export `query`. */
export type QueryHook = (request: QueryRequest, context: Context) => QueryResponse | Promise<QueryResponse>;
