import { html } from "../core/view.js";
import * as ICONS from "../vendor/lucide.js";
import { h } from "../vendor/preact.js";

const SHAPES = new Map(Object.entries(ICONS));

export function Icon({ name }) {
  const shapes = SHAPES.get(name).map(([tag, attributes]) => h(tag, attributes));
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">${shapes}</svg>`;
}

export const Logo = () => html`<img class="logo" src=${document.querySelector("link[rel=icon]").href} alt="" />`;
