// The address bar is the console's state: which page is shown, and its filters.

import { useLayoutEffect } from "../vendor/preact.js";
import { withQuery } from "./api.js";
import { useRedraw } from "./hooks.js";

const ROOT = "/console";

export const link = (page, query = {}) => withQuery(ROOT + page, query);

const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

export function go(url) {
  history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
  scrollTo(0, 0);
}

/** Changes some of the filters, without a step in the history. */
export function setQuery(changes) {
  history.replaceState(null, "", withQuery(location.pathname, { ...currentQuery(), ...changes }));
  dispatchEvent(new PopStateEvent("popstate"));
}

export function useLocation() {
  const redraw = useRedraw();
  useLayoutEffect(() => {
    const stop = new AbortController();
    addEventListener("popstate", redraw, { signal: stop.signal });
    addEventListener("click", followLink, { signal: stop.signal });
    return () => stop.abort();
  }, []);
  const [page, id] = location.pathname.slice(ROOT.length + 1).split("/");
  return { page: page || undefined, id, query: currentQuery() };
}

function followLink(event) {
  const href = event.target.closest("a:not([target])")?.getAttribute("href");
  if (href?.startsWith(ROOT) && !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(href);
  }
}
