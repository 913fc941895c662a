// Asking the service, and what this tab remembers across a reload.

const PATIENCE_MS = 8000;

/** The service cannot answer just now. The same request may succeed later. */
export class Away extends Error {}

/** The service wants a token, or another one. */
export class SignedOut extends Error {}

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`bubblet.${name}`));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    sessionStorage.removeItem(`bubblet.${name}`);
    sessionStorage.setItem(`bubblet.${name}`, JSON.stringify(value));
  } catch {
    // Storage is full or switched off, so only a reload loses it.
  }
}

let token = recall("token") ?? "";

export const hasToken = () => token !== "";

/** Use a token as it was pasted, perhaps with quotes around it, or none. Throws if it cannot be one. */
export function useToken(pasted) {
  const bare = pasted.replace(/^[\s\p{Cf}\p{Quotation_Mark}`]+|[\s\p{Cf}\p{Quotation_Mark}`]+$/gu, "");
  const odd = bare.match(/[^ -~]/u);
  if (odd) throw new Error(`No token has the character ${odd[0]} in it. Copy it again.`);
  remember("token", (token = bare));
}

export async function ask(path, { method = "GET", body, key } = {}) {
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), ...(key && { "Idempotency-Key": key }) };
  // Built from `origin`, since `fetch` refuses an address that has credentials in it.
  const url = new URL(path, location.origin + location.pathname);
  const silence = new AbortController();
  const timer = body ? null : setTimeout(() => silence.abort(), PATIENCE_MS); // an upload takes what it takes
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: JSON.stringify(body), signal: silence.signal });
    clearTimeout(timer);
    text = await response.text();
  } catch {
    throw new Away("the service does not answer");
  }
  if (response.ok) return JSON.parse(text);
  const ours = response.headers.get("Content-Type") === "application/json"; // and not a proxy's
  const message = ours ? JSON.parse(text).error : `HTTP status ${response.status}`;
  if (response.status === 401) throw new SignedOut(token ? message : "This service needs a token.");
  throw [502, 503, 504].includes(response.status) ? new Away(message) : new Error(message);
}
