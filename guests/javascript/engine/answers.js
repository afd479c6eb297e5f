// Gives `json()` to what an endpoint said: the answer to a read, and the replies to requests.

const { parse } = JSON;

/**
 * The method is not enumerable, so that the answer still logs, compares and clones as plain data.
 *
 * @param {any} answer
 */
export function withJson(answer) {
  const json = () => {
    if (answer.error !== undefined) throw new Error(`the request got no answer: ${answer.error}`);
    return parse(answer.body);
  };
  return Object.defineProperty(answer, "json", { value: json, writable: true, configurable: true });
}

/**
 * The host sends `replies` only to a rule that has endpoints.
 *
 * @param {any} request
 */
export function withReplies(request) {
  request.replies ??= {};
  for (const reply of Object.values(request.replies)) withJson(reply);
  return request;
}
