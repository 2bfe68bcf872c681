// Follows an event stream. EventSource cannot send a key, so this reads it with fetch.

import { ApiError, get, path, send } from "./api.js";
import { sleep, visible } from "./waiting.js";

const RETRY_MS = [250, 500, 1000, 2000];

/**
 * Gives `onEvents` each batch of events, stored ones exactly once, until the stream has no more or `signal` aborts.
 * `onLink` hears whether the service can be reached.
 */
export async function follow(url, signal, onEvents, onLink) {
  let lastId = "0";
  let failures = 0;
  while (!signal.aborted) {
    await visible();
    // A browser has six connections to a host for all its tabs, so a hidden tab gives its stream up.
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: either });
    try {
      const headers = { accept: "text/event-stream", "last-event-id": lastId };
      const response = await send("GET", url, { headers, signal: either });
      onLink(true);
      if (response.status === 204) return;
      for await (const frames of batches(response.body)) {
        const events = await eventsOf(frames, either);
        lastId = frames.findLast((frame) => frame.id)?.id ?? lastId;
        failures = 0;
        onEvents(events);
      }
    } catch (error) {
      if (error instanceof ApiError && !error.passing) throw error;
      if (!either.aborted) onLink(false);
    } finally {
      attempt.abort();
    }
    await sleep(RETRY_MS[failures++] ?? RETRY_MS.at(-1));
  }
}

/** An event that was shortened to fit its frame is fetched whole, so that nobody approves or edits part of a call. */
async function eventsOf(frames, signal) {
  const events = [];
  for (const { id, data } of frames) {
    const sent = JSON.parse(data);
    const event = sent.content_url ? await get(path`/sessions/${sent.session_id}/events/${id}`, signal) : sent;
    event.event_id = id && Number(id);
    events.push(event);
  }
  return events;
}

/** The whole frames that each chunk completes. The service ends lines with LF, and sends a frame's data as one. */
async function* batches(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const texts = (rest + chunk.value).split("\n\n");
    rest = texts.pop();
    const frames = texts.map(fieldsOf).filter((frame) => frame.data);
    if (frames.length) yield frames;
  }
}

function fieldsOf(frame) {
  const lines = frame.split("\n");
  const field = (prefix) => lines.find((line) => line.startsWith(prefix))?.slice(prefix.length);
  return { id: field("id: "), data: field("data: ") };
}
