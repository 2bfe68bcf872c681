// The view library: Preact, with tagged templates in place of JSX. What a template interpolates is always text.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);

/** A `class` attribute from those names that are not falsy. */
export const classes = (...names) => names.filter(Boolean).join(" ");
