// Modal dialogs, on the browser's own: it keeps the focus inside and closes on Escape.

import { useAction } from "../core/hooks.js";
import { classes, html } from "../core/view.js";
import { useId, useLayoutEffect, useRef } from "../vendor/preact.js";
import { Form } from "./fields.js";
import { Icon } from "./icon.js";
import { Failure } from "./states.js";

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    // Closing, unlike removal, gives the focus back.
    return () => element.close();
  }, []);
  return html`<dialog ref=${dialog} aria-labelledby=${id} onClose=${onClose}>
    <h2 id=${id}>${title}</h2>
    ${children}
    <button type="button" class="button quiet close" aria-label="Close" onClick=${() => dialog.current.close()}>
      <${Icon} name="X" />
    </button>
  </dialog>`;
}

/** A dialog that closes once `act` has succeeded, and shows its error until then. */
export function FormDialog({ title, verb, danger, act, onClose, children }) {
  const action = useAction(async () => {
    await act();
    onClose();
  });
  return html`<${Dialog} title=${title} onClose=${onClose}>
    <${Form} onSubmit=${action.run}>
      ${children}
      <${Failure} error=${action.error} />
      <footer class="actions">
        <button type="button" class="button" onClick=${onClose}>Back</button>
        <button class=${classes("button", danger ? "danger" : "primary")} disabled=${action.busy}>${verb}</button>
      </footer>
    <//>
  <//>`;
}
