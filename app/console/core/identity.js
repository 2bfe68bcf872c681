// Who is signed in. The key stays in this tab, unless the viewer asks the browser to remember it.

import { authorize, get } from "./api.js";

const STORED = "runyard.key";

/** The answer of GET /me, once signed in. */
export const me = {};

export const can = (scope) => me.scopes.includes(scope);

export async function signIn(key, remember) {
  if (!/^[!-~]+$/.test(key)) throw new Error("A key has only ASCII letters, digits and signs, with no spaces.");
  authorize(key);
  Object.assign(me, await get("/me"));
  authorize(key, signOut);
  (remember ? localStorage : sessionStorage).setItem(STORED, key);
}

/** Signs in with the stored key or, failing that, with the one in a `#key=` link. */
export async function resume() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("key");
  if (linked) {
    history.replaceState(null, "", location.pathname + location.search);
  }
  for (const key of [sessionStorage.getItem(STORED), localStorage.getItem(STORED), linked].filter(Boolean)) {
    try {
      return await signIn(key, key === localStorage.getItem(STORED));
    } catch (error) {
      if (error.passing) throw error;
      forget();
    }
  }
}

function forget() {
  sessionStorage.removeItem(STORED);
  localStorage.removeItem(STORED);
}

/** Reloading leaves nothing of the tenant's in the page. */
export function signOut() {
  forget();
  location.reload();
}
