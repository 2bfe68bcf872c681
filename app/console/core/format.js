// Numbers, times and sizes as people read them.

export const NONE = "–";

/** Loading the locale data takes tens of milliseconds, which should not come before the page's first requests. */
function lazy(Format, locale, options) {
  let made;
  return (value) => {
    made ??= new Format(locale, options);
    return made.format(value);
  };
}

const dollars = (digits) =>
  lazy(Intl.NumberFormat, "en-US", { style: "currency", currency: "USD", minimumFractionDigits: digits });
const CENTS = dollars(2);
const FINE = dollars(4);
const COMPACT = lazy(Intl.NumberFormat, "en-US", { notation: "compact", maximumFractionDigits: 1 });
const MOMENT = lazy(Intl.DateTimeFormat, undefined, { dateStyle: "medium", timeStyle: "medium" });
const DAY = lazy(Intl.DateTimeFormat, undefined, { month: "short", day: "numeric", timeZone: "UTC" });

export function money(usd) {
  if (usd === null || usd === undefined) return "unpriced";
  return (usd === 0 || usd >= 1 ? CENTS : FINE)(usd);
}

export const compact = (number) => COMPACT(number);

export const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : NONE);

export const plural = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

export const moment = (time) => (time ? MOMENT(new Date(time)) : NONE);

export const utcDay = (time) => DAY(new Date(time));

export function duration(ms) {
  if (ms === null || ms === undefined) return NONE;
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function relative(time, now = Date.now()) {
  const seconds = (new Date(time) - now) / 1000;
  const [unit, size] = Object.entries({ d: 86_400, h: 3600, min: 60 }).find(([, s]) => Math.abs(seconds) >= s) ?? [];
  if (!unit) return seconds > 5 ? `in ${Math.round(seconds)} s` : "just now";
  const amount = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
  return seconds > 0 ? `in ${amount}` : `${amount} ago`;
}

export function bytes(size) {
  const step = Math.min(3, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** step).toFixed(step ? 1 : 0)} ${["B", "kB", "MB", "GB"][step]}`;
}

export const words = (name) => name.replaceAll("_", " ");

export const pretty = (value) => JSON.stringify(value, null, 2);

/** The text of a message's or a tool result's content. */
export function textOf(content) {
  if (typeof content === "string") return content;
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

/** All that a model read, whether from the cache or not. */
export const promptTokens = (usage) =>
  usage.input_tokens + (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);

export const sum = (rows, amount) => rows.reduce((total, row) => total + amount(row), 0);

/** How long a run has taken, or null before it starts. */
export const elapsed = (run, now) => run.started_at && new Date(run.ended_at ?? now) - new Date(run.started_at);
