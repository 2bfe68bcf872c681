// The files that a new run starts with.

import { bytes, plural, sum } from "../../core/format.js";
import { useAction } from "../../core/hooks.js";
import { html } from "../../core/view.js";
import { Button } from "../../ui/controls.js";
import { Icon } from "../../ui/icon.js";
import { Failure } from "../../ui/states.js";
import { Windowed } from "../../ui/windowed.js";

// They travel in the request's body, in base64, and the service takes bodies of up to 48 MiB.
const MAX_BYTES = 32_000_000;

const sizeOf = ({ base64 }) => (base64.length * 3) / 4 - (base64.slice(-2).split("=").length - 1);

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), {
      onload: () => resolve([file.webkitRelativePath || file.name, { base64: reader.result.split(",")[1] ?? "" }]),
      onerror: () => reject(new Error(`${file.name} could not be read.`)),
    });
    reader.readAsDataURL(file);
  });
}

export function Uploads({ value: files, onChange }) {
  const add = useAction(async ({ target }) => {
    const chosen = [...target.files];
    target.value = "";
    if (sum(chosen, (file) => file.size) + sum(Object.values(files), sizeOf) > MAX_BYTES) {
      throw new Error(`That is over ${bytes(MAX_BYTES)} in all. Use a git URL, or upload an archive through the API.`);
    }
    onChange({ ...files, ...Object.fromEntries(await Promise.all(chosen.map(encoded))) });
  });
  const drop = (name) => onChange(Object.fromEntries(Object.entries(files).filter(([other]) => other !== name)));
  const picker = (label, props) =>
    html`<label class="button"><${Icon} name="Plus" />${label}<input class="unseen" type="file" onChange=${add.run} ...${props} /></label>`;
  const all = Object.entries(files);
  const draw = ([name, file]) => html`<div class="upload" key=${name}>
    <span class="gist mono">${name}</span><span class="muted">${bytes(sizeOf(file))}</span>
    <${Button} kind="quiet" icon="X" label="Remove ${name}" onClick=${() => drop(name)} />
  </div>`;
  return html`<div class="actions">
      ${picker("Add files", { multiple: true })}${picker("Add a folder", { webkitdirectory: true })}
      ${all.length > 1 && html`<${Button} kind="quiet" onClick=${() => onChange({})}>Remove all ${plural(all.length, "file")}<//>`}
    </div>
    <${Failure} error=${add.error} />
    <div class="uploads"><${Windowed} rows=${all} draw=${draw} rowHeight=${26} /></div>`;
}
