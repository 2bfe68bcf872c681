// The keyboard.

import { go, link } from "../core/router.js";
import { html } from "../core/view.js";
import { useLayoutEffect } from "../vendor/preact.js";
import { Facts } from "./controls.js";
import { Dialog } from "./dialog.js";

const STOPS = "main :is(.row-link, .fold > summary, .request)";

function step(by) {
  const stops = [...document.querySelectorAll(STOPS)];
  const at = stops.findLastIndex((stop) => stop.contains(document.activeElement));
  (at < 0 ? stops.find((stop) => stop.getBoundingClientRect().top >= 0) : stops[at + by])?.focus();
}

export function useShortcuts(pages, showHelp) {
  useLayoutEffect(() => {
    const alone = {
      "/": () => document.querySelector("main [type=search], main [role=search] input")?.focus(),
      "?": showHelp,
      j: () => step(1),
      k: () => step(-1),
    };
    const afterG = Object.fromEntries(pages.map(({ name, key }) => [key, () => go(link(`/${name}`))]));
    let previous;
    function press(event) {
      const typing = event.target.closest("input, textarea, select, dialog");
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const act = (previous === "g" ? afterG : alone)[event.key];
      previous = event.key;
      if (!act) return;
      event.preventDefault();
      act();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
}

export function ShortcutHelp({ pages, onClose }) {
  const keys = (...names) => names.map((name) => html`<kbd>${name}</kbd> `);
  const facts = [
    [keys("/"), "Search"],
    [keys("j", "k"), "The next or the previous row"],
    [keys("Enter"), "Open or unfold it"],
    [keys("Ctrl", "Enter"), "Send the form"],
    ...pages.map(({ key, label }) => [keys("g", key), label]),
  ];
  return html`<${Dialog} title="Keyboard" onClose=${onClose}><${Facts} facts=${facts} /><//>`;
}
