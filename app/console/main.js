// Starts the console.

import { useLoad, useRedraw } from "./core/hooks.js";
import { me, resume } from "./core/identity.js";
import { html } from "./core/view.js";
import { SignIn } from "./pages/sign-in.js";
import { Shell } from "./shell.js";
import { Loaded } from "./ui/states.js";
import { applyTheme } from "./ui/theme.js";
import { render } from "./vendor/preact.js";

function Console() {
  const resumed = useLoad("me", () => resume().then(() => true));
  const redraw = useRedraw();
  return html`<${Loaded} from=${resumed}>${() => (me.scopes ? html`<${Shell} />` : html`<${SignIn} onDone=${redraw} />`)}<//>`;
}

applyTheme();
// A `#key=` link that differs from the open address only in its fragment loads nothing by itself.
addEventListener("hashchange", () => location.reload());
render(html`<${Console} />`, document.body);
