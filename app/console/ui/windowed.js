// A long list of which only the parts near the viewport are drawn. Rows may have any height.

import { html } from "../core/view.js";
import { useLayoutEffect, useRef, useState } from "../vendor/preact.js";

const PART_ROWS = 30;
const AHEAD = "1000px 0px";

export function Windowed({ rows, draw, rowHeight }) {
  const parts = [];
  for (let start = 0; start < rows.length; start += PART_ROWS) {
    // The end is drawn at once, since a live view follows it.
    const eager = start === 0 || start + PART_ROWS >= rows.length;
    const own = rows.slice(start, start + PART_ROWS);
    parts.push(html`<${Part} key=${start} rows=${own} draw=${draw} guess=${own.length * rowHeight} eager=${eager} />`);
  }
  return parts;
}

function Part({ rows, draw, guess, eager }) {
  const box = useRef();
  const [gap, setGap] = useState(eager ? null : guess);
  useLayoutEffect(() => {
    function update(entries) {
      const { isIntersecting, boundingClientRect, target } = entries.at(-1);
      setGap(isIntersecting || target.contains(document.activeElement) ? null : boundingClientRect.height);
    }
    const observer = new IntersectionObserver(update, { rootMargin: AHEAD, scrollMargin: AHEAD });
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const drawn = eager || gap === null;
  return html`<div class="part" ref=${box} style=${{ height: drawn ? "" : `${gap}px` }}>${drawn && rows.map(draw)}</div>`;
}
