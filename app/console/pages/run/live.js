// What a run's page keeps up to date: its transcript, and the audit and cost rows that go with it.

import { list, withQuery } from "../../core/api.js";
import { useLoad, useRedraw } from "../../core/hooks.js";
import { follow } from "../../core/stream.js";
import { useLayoutEffect, useMemo, useState } from "../../vendor/preact.js";
import { hasEnded, Transcript } from "./transcript.js";

export const REFRESH_MS = 1500;
const REPLAY_BATCH = 50;
const REPLAY_DRAW_MS = 250;

export function useTranscript(url) {
  const transcript = useMemo(() => new Transcript(), [url]);
  const [online, setOnline] = useState(true);
  const [error, setError] = useState(null);
  const redraw = useRedraw();
  useLayoutEffect(() => {
    const stop = new AbortController();
    let frame;
    let timer;
    function draw() {
      clearTimeout(timer);
      timer = null;
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(redraw);
    }
    function take(events) {
      const first = !transcript.last;
      for (const event of events) transcript.add(event);
      // Between a replay's first screen and its end, each drawing is of rows that the next batch pushes out of view.
      const midway = !first && events.length > REPLAY_BATCH && !hasEnded(transcript.last?.status);
      if (midway) timer ??= setTimeout(draw, REPLAY_DRAW_MS);
      else draw();
    }
    function link(reached) {
      if (reached) transcript.dropDrafts();
      setOnline(reached);
    }
    follow(url, stop.signal, take, link).catch(setError);
    return () => stop.abort();
  }, [url]);
  return { transcript, online, error };
}

/** Each call's audit row, by the call's id. Rows up to the first that may still change are not fetched again. */
export function useVerdicts(filter, active) {
  const url = filter && withQuery("/audit", { ...filter, kind: "tool" });
  const verdicts = useMemo(() => new Map(), [url]);
  async function load(signal) {
    const known = [...verdicts.values()].sort((a, b) => a.id.localeCompare(b.id, "en"));
    const since = (known.find((row) => !row.outcome) ?? known.at(-1))?.at;
    const { rows } = await list(withQuery(url, { since }), signal);
    for (const row of rows.toReversed()) verdicts.set(row.tool_use_id, row);
    return verdicts;
  }
  useLoad(url, load, active && REFRESH_MS);
  return verdicts;
}

/** Gives each reply the `cost` row of the request that made it. They share no id, but they do share token counts. */
export function price(replies, costs) {
  const tokens = (usage) => [
    usage.input_tokens,
    usage.output_tokens,
    usage.cache_read_input_tokens ?? 0,
    usage.cache_creation_input_tokens ?? 0,
  ];
  const unclaimed = Map.groupBy(costs.toReversed(), (cost) => `${cost.purpose} ${tokens(cost)}`);
  for (const reply of replies) {
    reply.cost = unclaimed.get(`${reply.agent ? "subagent" : "turn"} ${tokens(reply.usage)}`)?.pop();
  }
}
