import { useAction, useForm } from "../core/hooks.js";
import { signIn } from "../core/identity.js";
import { html } from "../core/view.js";
import { Button } from "../ui/controls.js";
import { Check, Field, Form } from "../ui/fields.js";
import { Logo } from "../ui/icon.js";
import { Failure } from "../ui/states.js";

export function SignIn({ onDone }) {
  const [form, bind] = useForm({ key: "", remember: false });
  const attempt = useAction(() => signIn(form.key.trim(), form.remember).then(onDone));
  const refused = attempt.error?.status === 401 && new Error("The service does not accept this key.");
  return html`<main class="sign-in">
    <${Form} onSubmit=${attempt.run}>
      <h1><${Logo} />Sign in to Runyard</h1>
      <${Field} label="Key" type="password" autocomplete="current-password" focused required ...${bind("key")}
        hint="The admin key, or a tenant's. You see what its scopes allow." />
      <${Check} label="Remember it on this device" ...${bind("remember")} />
      <${Failure} error=${refused || attempt.error} />
      <${Button} type="submit" kind="primary" disabled=${attempt.busy}>Sign in<//>
    <//>
  </main>`;
}
