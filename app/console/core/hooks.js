// How components load data and act.

import { useEffect, useLayoutEffect, useReducer, useRef, useState } from "../vendor/preact.js";
import { get, list } from "./api.js";
import { sleep, visible } from "./waiting.js";

const PAGE_ROWS = 50;

/**
 * Loads with `load(signal)` whenever `name` changes, and again `every` milliseconds or on `reload()`.
 * Data that was loaded under the same name stays in view meanwhile, also when loading again fails.
 */
export function useLoad(name, load, every) {
  const [state, setState] = useState({});
  const [round, reload] = useReducer((count) => count + 1, 0);
  // A plain effect would wait for a frame to be painted before it asked.
  useLayoutEffect(() => {
    const stop = new AbortController();
    async function poll() {
      do {
        const outcome = await load(stop.signal).then(
          (data) => ({ data, error: null }),
          (error) => ({ error }),
        );
        if (stop.signal.aborted) return;
        setState((old) => ({ ...(old.name === name && old), ...outcome, name }));
        await sleep(every);
        await visible();
      } while (every && !stop.signal.aborted);
    }
    if (name) poll();
    return () => stop.abort();
  }, [name, round, every]);
  return { ...(state.name === name && state), reload };
}

export const useGet = (url, every) => useLoad(url, (signal) => get(url, signal), every);

export const useAll = (url, every) => useLoad(url, async (signal) => (await list(url, signal)).rows, every);

/** A list that grows by a page with each `showMore()`. */
export function useList(url, every) {
  const wanted = useRef({});
  if (wanted.current.url !== url) wanted.current = { url, count: PAGE_ROWS };
  const loaded = useLoad(url, (signal) => list(url, signal, wanted.current.count), every);
  function showMore() {
    wanted.current.count += PAGE_ROWS;
    loaded.reload();
  }
  return { ...loaded, data: loaded.data?.rows, showMore: loaded.data?.more && showMore };
}

/** Wraps a change in `run`, which does nothing while an earlier one is under way, and keeps its error. */
export function useAction(act) {
  const [state, setState] = useState({ busy: false, error: null });
  const busy = useRef(false);
  async function run(...given) {
    if (busy.current) return;
    busy.current = true;
    setState({ busy: true, error: null });
    try {
      await act(...given);
      setState({ busy: false, error: null });
    } catch (error) {
      setState({ busy: false, error });
    } finally {
      busy.current = false;
    }
  }
  return { ...state, run, clear: () => setState({ ...state, error: null }) };
}

/** `value`, once it has stayed the same for `ms`. */
export function useSettled(value, ms) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

export function useRedraw() {
  return useReducer((count) => count + 1, 0)[1];
}

/** The time, which moves on each second while `ticking`. */
export function useNow(ticking = true) {
  const redraw = useRedraw();
  useEffect(() => {
    const timer = ticking && setInterval(redraw, 1000);
    return () => clearInterval(timer);
  }, [ticking]);
  return Date.now();
}

/** A form's values. `bind(name)` gives a field its `value` and `onChange`. */
export function useForm(initial) {
  const [values, setValues] = useState(initial);
  const bind = (name) => ({
    value: values[name],
    onChange: (value) => setValues((old) => ({ ...old, [name]: value })),
  });
  return [values, bind];
}
