// What a run changed, and the files that its session holds now.

import { getText, list, path } from "../../core/api.js";
import { bytes, plural } from "../../core/format.js";
import { useLoad } from "../../core/hooks.js";
import { html } from "../../core/view.js";
import { Code } from "../../ui/code.js";
import { Button, DialogButton, DownloadButton, When } from "../../ui/controls.js";
import { Dialog } from "../../ui/dialog.js";
import { FileDiff } from "../../ui/diff.js";
import { Empty, Loaded, Notice } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { Windowed } from "../../ui/windowed.js";
import { parsePatch } from "../../vendor/diff.js";
import { useState } from "../../vendor/preact.js";

const MAX_PATCH_BYTES = 4_000_000;
const MAX_LISTED_FILES = 20_000;
const MAX_PREVIEW_BYTES = 500_000;

export function Changes({ run }) {
  const url = path`/runs/${run.id}/diff`;
  const patch = useLoad(run.ended_at && url, async (signal) => {
    const { text, whole } = await getText(url, signal, MAX_PATCH_BYTES);
    const complete = whole ? text : text.slice(0, text.lastIndexOf("\ndiff --git ") + 1);
    return { files: complete ? parsePatch(complete) : [], whole };
  });
  if (!run.ended_at) return html`<${Empty} icon="FilePen" title="A run has a diff once it has ended" />`;
  const draw = (file) =>
    html`<${FileDiff} name=${nameOf(file)} remark=${remarkOn(file)} hunks=${file.hunks} numbered />`;
  return html`<${Loaded} from=${patch}>${({ files, whole }) => {
    if (whole && !files.length) return html`<${Empty} icon="FilePen" title="This run changed no files" />`;
    return html`<div class="actions end"><${DownloadButton} url=${url} name="${run.id}.patch">Patch<//></div>
      ${!whole && html`<${Notice} tone="warn">The patch is over ${bytes(MAX_PATCH_BYTES)}. Download it to see every file.<//>`}
      <div class="changes"><${Windowed} rows=${files} draw=${draw} rowHeight=${240} /></div>`;
  }}<//>`;
}

const nameOf = (file) => (file.isDelete ? file.oldFileName : file.newFileName).slice("a/".length);

function remarkOn(file) {
  const mode = file.oldMode && file.newMode && `mode ${file.oldMode} → ${file.newMode}`;
  return [file.isCreate && "new", file.isDelete && "deleted", !file.hunks.length && !mode && "binary or empty", mode]
    .filter(Boolean)
    .join(", ");
}

export function Files({ run }) {
  const session = path`/sessions/${run.session_id}`;
  const [folder, setFolder] = useState([]);
  // The service lists a workspace flat, so its folders are picked out here.
  const files = useLoad(`${session} ${run.status}`, (signal) => list(`${session}/files`, signal, MAX_LISTED_FILES));
  const prefix = folder.map((name) => `${name}/`).join("");
  const urlOf = (file) => `${session}/files/${file.path.split("/").map(encodeURIComponent).join("/")}`;
  function entry(file) {
    const name = file.path.slice(prefix.length);
    if (file.kind === "folder") {
      return html`<${Button} kind="row-link mono" onClick=${() => setFolder([...folder, name])}><b>${name}/</b><//>`;
    }
    if (file.kind !== "file") return html`<span class="mono muted">${name} (${file.kind})</span>`;
    const preview = (close) => html`<${Preview} file=${file} url=${urlOf(file)} onClose=${close} />`;
    return html`<${DialogButton} kind="row-link mono" dialog=${preview}>${name}<//>`;
  }
  const columns = [
    { label: "Name", kind: "main", cell: entry },
    { label: "Size", kind: "number", cell: (file) => file.kind === "file" && bytes(file.size) },
    { label: "Changed", kind: "number extra muted", cell: (file) => html`<${When} time=${file.modified} />` },
  ];
  function listing({ rows, more }) {
    const inside = rows.filter((file) => file.path.startsWith(prefix) && !file.path.includes("/", prefix.length));
    const cut = `Only the first ${plural(MAX_LISTED_FILES, "file")} are listed. The zip has them all.`;
    return html`${more && html`<${Notice} tone="warn">${cut}<//>`}
      ${inside.length ? html`<${Table} columns=${columns} rows=${inside} />` : html`<${Empty} icon="File" title="No files" />`}`;
  }
  const crumb = (name, depth) =>
    html`<${Button} kind="quiet mono" onClick=${() => setFolder(folder.slice(0, depth))}>${name}/<//>`;
  return html`<div class="actions">
      <div class="crumbs">${["workspace", ...folder].map(crumb)}</div>
      <${Button} onClick=${files.reload}>Refresh<//>
      <${DownloadButton} url="${session}/archive?format=zip" name="${run.session_id}.zip">All as zip<//>
    </div>
    <${Loaded} from=${files}>${listing}<//>`;
}

function Preview({ file, url, onClose }) {
  const content = useLoad(url, (signal) => getText(url, signal, MAX_PREVIEW_BYTES));
  function show({ text, whole }) {
    if (text.includes("\0")) return html`<${Notice}>This is not a text file.<//>`;
    return html`<${Code} text=${text} />${!whole && html`<p class="hint">Only the first ${bytes(MAX_PREVIEW_BYTES)} are shown.</p>`}`;
  }
  return html`<${Dialog} title=${file.path} onClose=${onClose}>
    <${Loaded} from=${content}>${show}<//>
    <div class="actions end"><${DownloadButton} url=${url} name=${file.path.split("/").at(-1)}>Download<//></div>
  <//>`;
}
