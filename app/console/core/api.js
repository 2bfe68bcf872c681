// Calls to the public API, with the key that was signed in with.

let key = null;
let onRefused = () => {};

export function authorize(given, refused = () => {}) {
  key = given;
  onRefused = refused;
}

/** An RFC 9457 problem. The status is 0 where no answer came. */
export class ApiError extends Error {
  constructor(status, { detail, errors = [] }) {
    super(detail);
    this.status = status;
    this.fields = errors;
  }

  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A tag for paths, which escapes what is put into them. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(url, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return given.length ? `${url}${url.includes("?") ? "&" : "?"}${new URLSearchParams(given)}` : url;
}

export async function send(method, url, { body, headers, signal } = {}) {
  let response;
  try {
    response = await fetch(url, {
      method,
      signal,
      cache: "no-store",
      headers: { authorization: `Bearer ${key}`, accept: "application/json", ...headers },
      body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
    });
  } catch (error) {
    throw signal?.aborted ? error : new ApiError(0, { detail: "The service cannot be reached." });
  }
  if (response.ok) return response;
  if (response.status === 401) onRefused();
  // A proxy's error page is not JSON.
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, { detail: `The service answered ${response.status}.`, ...problem });
}

async function json(method, url, options) {
  const response = await send(method, url, options);
  return response.status === 204 ? null : response.json();
}

export const get = (url, signal) => json("GET", url, { signal });
export const post = (url, body, options) => json("POST", url, { body, ...options });
export const put = (url, body) => json("PUT", url, { body });
export const patch = (url, body) => json("PATCH", url, { body });
export const remove = (url) => json("DELETE", url);

/** The first `count` rows of a list, and whether it has more. */
export async function list(url, signal, count = Infinity) {
  const rows = [];
  let cursor = null;
  do {
    const page = await get(withQuery(url, { cursor, limit: Math.min(count - rows.length, 1000) }), signal);
    rows.push(...page.data);
    cursor = page.next;
  } while (cursor && rows.length < count);
  return { rows, more: Boolean(cursor) };
}

/** A response's text up to about `maxBytes`, and whether that is all of it. */
export async function getText(url, signal, maxBytes) {
  const reader = (await send("GET", url, { signal })).body.getReader();
  const chunks = [];
  let size = 0;
  while (size <= maxBytes) {
    const { done, value } = await reader.read();
    if (done) break;
    chunks.push(value);
    size += value.length;
  }
  await reader.cancel();
  return { text: await new Blob(chunks).slice(0, maxBytes).text(), whole: size <= maxBytes };
}

/** A link cannot send the key, so the bytes are fetched and then handed to the browser. */
export async function download(url, name, accept = "*/*") {
  const bytes = await (await send("GET", url, { headers: { accept } })).blob();
  // Retyped, so that a browser never takes an agent's file for a page of ours.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
