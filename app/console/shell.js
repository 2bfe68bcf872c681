// The frame around every page: navigation, for the pages that the key's scopes allow.

import { useList } from "./core/hooks.js";
import { can, me, signOut } from "./core/identity.js";
import { link, useLocation } from "./core/router.js";
import { html } from "./core/view.js";
import { ApprovalsPage } from "./pages/approvals.js";
import { AuditPage } from "./pages/audit.js";
import { KeysPage } from "./pages/manage/keys.js";
import { NodesPage } from "./pages/manage/nodes.js";
import { ProfilesPage } from "./pages/manage/profiles.js";
import { SchedulesPage } from "./pages/manage/schedules.js";
import { SecretsPage } from "./pages/manage/secrets.js";
import { TenantsPage } from "./pages/manage/tenants.js";
import { NewRunPage } from "./pages/new-run/page.js";
import { RunPage } from "./pages/run/page.js";
import { RunsPage } from "./pages/runs.js";
import { UsagePage } from "./pages/usage.js";
import { Button } from "./ui/controls.js";
import { Icon, Logo } from "./ui/icon.js";
import { ShortcutHelp, useShortcuts } from "./ui/shortcuts.js";
import { Empty } from "./ui/states.js";
import { flipTheme } from "./ui/theme.js";
import { useEffect, useErrorBoundary, useState } from "./vendor/preact.js";

const PAGES = [
  { name: "runs", label: "Runs", key: "r", icon: "Activity", scope: "read", View: RunsPage, OneView: RunPage },
  { name: "approvals", label: "Approvals", key: "a", icon: "Inbox", scope: "read", View: ApprovalsPage },
  { name: "new", label: "New run", key: "n", icon: "Plus", scope: "run", View: NewRunPage },
  { name: "usage", label: "Usage", key: "u", icon: "ChartColumn", scope: "read", View: UsagePage },
  { name: "audit", label: "Audit", key: "d", icon: "ScrollText", scope: "read", View: AuditPage },
  { name: "profiles", label: "Profiles", key: "p", icon: "SlidersHorizontal", scope: "manage", View: ProfilesPage },
  { name: "schedules", label: "Schedules", key: "s", icon: "CalendarClock", scope: "manage", View: SchedulesPage },
  { name: "secrets", label: "Secrets", key: "e", icon: "Lock", scope: "manage", View: SecretsPage },
  { name: "tenants", label: "Tenants", key: "t", icon: "Building2", scope: "admin", View: TenantsPage },
  { name: "keys", label: "Keys", key: "y", icon: "KeyRound", scope: "admin", View: KeysPage },
  { name: "nodes", label: "Nodes", key: "o", icon: "Server", scope: "admin", View: NodesPage },
];
const HEADINGS = { profiles: "Manage", tenants: "Administer" };

export function Shell() {
  const pages = PAGES.filter((page) => can(page.scope));
  const { page: name = pages[0].name, id, query } = useLocation();
  const inbox = useList(can("read") && "/requests", 2000);
  const [helping, setHelping] = useState(false);
  useShortcuts(pages, () => setHelping(true));
  useEffect(() => {
    // On a phone the navigation scrolls sideways.
    document.querySelector("nav [aria-current=page]")?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [name]);
  const waiting =
    inbox.data?.length > 0 && html`<span class="count">${inbox.data.length}${inbox.showMore && "+"}</span>`;
  const entry = (page) => html`${HEADINGS[page.name] && html`<h2>${HEADINGS[page.name]}</h2>`}
    <a href=${link(`/${page.name}`)} aria-current=${page.name === name && "page"}>
      <${Icon} name=${page.icon} />${page.label}${page.name === "approvals" && waiting}
    </a>`;
  return html`<div class="shell">
    <header class="sidebar">
      <a class="brand" href=${link("")}><${Logo} />Runyard</a>
      <nav>${pages.map(entry)}</nav>
      <footer>
        <span class="gist" title="Scopes: ${me.scopes.join(", ")}">${me.tenant.name}</span>
        <${Button} kind="quiet extra" icon="Keyboard" label="Keyboard" onClick=${() => setHelping(true)} />
        <${Button} kind="quiet" icon="SunMoon" label="Light or dark" onClick=${flipTheme} />
        <${Button} kind="quiet" icon="LogOut" label="Sign out" onClick=${signOut} />
      </footer>
    </header>
    <main><${Content} key="${name}/${id}" page=${PAGES.find((page) => page.name === name)} id=${id} query=${query} inbox=${inbox} /></main>
    ${helping && html`<${ShortcutHelp} pages=${pages} onClose=${() => setHelping(false)} />`}
  </div>`;
}

function Content({ page, ...props }) {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  const View = props.id ? page?.OneView : page?.View;
  if (error)
    return html`<${Empty} icon="TriangleAlert" title="This page failed"><p role="alert">${String(error)}</p><//>`;
  if (!View) return html`<${Empty} icon="Search" title="There is no such page" />`;
  if (!can(page.scope))
    return html`<${Empty} icon="Lock" title="This page needs a key with the scope “${page.scope}”" />`;
  return html`<${View} ...${props} />`;
}
