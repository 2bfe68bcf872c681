// Changes to files, line by line.

import { sum } from "../core/format.js";
import { classes, html } from "../core/view.js";
import { structuredPatch } from "../vendor/diff.js";
import { useMemo } from "../vendor/preact.js";
import { revealed } from "./code.js";
import { Windowed } from "./windowed.js";

const KINDS = { "+": "added", "-": "removed" };
const MAX_EDITS = 500;

/** An edit of part of a file, whose line numbers are not known. */
export function Replacement({ name, before, after }) {
  const hunks = useMemo(() => {
    const ended = (text) => (text && !text.endsWith("\n") ? `${text}\n` : text);
    const marked = (mark, text) =>
      ended(text)
        .split("\n")
        .slice(0, -1)
        .map((line) => mark + line);
    const patch = structuredPatch("", "", ended(before), ended(after), "", "", {
      context: 1e6,
      maxEditLength: MAX_EDITS,
    });
    return patch?.hunks ?? [{ lines: [...marked("-", before), ...marked("+", after)] }];
  }, [before, after]);
  return html`<${FileDiff} name=${name} hunks=${hunks} />`;
}

export function FileDiff({ name, remark, hunks, numbered }) {
  const lines = useMemo(() => hunks.flatMap((hunk) => linesOf(hunk, numbered)), [hunks, numbered]);
  const count = (mark) => sum(lines, (line) => line.mark === mark);
  const draw = ({ mark, text, old, now }) =>
    html`<div class=${classes("line", KINDS[mark], "@\\".includes(mark) && "hunk")}>
      ${numbered && html`<span class="at">${old}</span><span class="at">${now}</span>`}
      <span class="sign">${KINDS[mark] && mark}</span><span>${revealed(text)}</span>
    </div>`;
  return html`<div class="diff">
    <header>
      <span class="mono">${revealed(name)}</span><span class="muted">${remark}</span>
      ${lines.length > 0 && html`<span class="count"><ins>+${count("+")}</ins> <del>−${count("-")}</del></span>`}
    </header>
    <div class="lines"><${Windowed} rows=${lines} draw=${draw} rowHeight=${20} /></div>
  </div>`;
}

function linesOf(hunk, numbered) {
  let [old, now] = [hunk.oldStart, hunk.newStart];
  const lines = hunk.lines.map((line) => ({
    mark: line[0],
    text: line.slice(1),
    old: " -".includes(line[0]) ? old++ : null,
    now: " +".includes(line[0]) ? now++ : null,
  }));
  return numbered && hunk.newStart > 1 ? [{ mark: "@", text: `from line ${hunk.newStart}` }, ...lines] : lines;
}
