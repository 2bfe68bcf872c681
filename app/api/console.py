"""Serves the operators' web pages. They hold no data, so they need no key."""

import posixpath
import re
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from hashlib import sha256
from pathlib import Path
from string import Template

from fastapi import APIRouter, Response

from app.protocol.problems import Problem

routes = APIRouter(include_in_schema=False)
ROUTERS = [routes]

_FOLDER = Path(__file__).parents[1] / "console"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STYLES = ("base", "layout", "sidebar", "controls", "tables", "content", "text", "run", "charts")
"""In the order of the cascade."""
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy to make them, nothing on the page can turn a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
_IMPORT = re.compile(r'^import (\{[^}]*\}|\* as \w+|\w+) from "(\.[^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|class|(?:async )?function\*?) (\w+))", re.MULTILINE)


def joined(sources: dict[str, str]) -> str:
    """Our modules as one, each in a scope of its own and after those that it imports. Libraries stay imports.

    Any other form of import or export is left as it is, which makes it a syntax error on every page.
    """
    scopes, needs = {}, {}
    for name, source in sources.items():
        needs[name] = imported = list[str]()
        for statement in _IMPORT.finditer(source):
            names, target = statement[1], posixpath.normpath(posixpath.join(posixpath.dirname(name), statement[2]))
            imported.append(target)
            if names.isidentifier():
                names = f"{{ default as {names} }}"
            pattern = names.removeprefix("* as ").replace(" as ", ": ")
            source = source.replace(statement[0], f"const {pattern} = {_variable(target)};")
        exports = ", ".join(_EXPORT.findall(source))
        scopes[name] = f"const {_variable(name)} = (() => {{\n{_EXPORT.sub('', source)}return {{ {exports} }};\n}})();"
    order = TopologicalSorter(needs).static_order()
    return "\n".join(scopes.get(name, f'import * as {_variable(name)} from "./{name}";') for name in order)


def _variable(module: str) -> str:
    return "$" + module.replace("/", "$").replace("-", "_").removesuffix(".js")


@dataclass(frozen=True)
class _Site:
    digest: str
    """Of all assets. It is part of their URLs, so a browser may keep them for good."""
    assets: dict[str, str]
    page: str


@cache
def _site() -> _Site:
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    files = {path.relative_to(_FOLDER).as_posix(): path.read_text("utf-8") for path in paths}
    libraries = [name for name in files if name.startswith("vendor/")]
    # A browser spends milliseconds on each file, even a cached one, and there are some seventy.
    assets = {name: files[name] for name in ("logo.svg", *libraries)} | {
        "console.js": joined({name: files[name] for name in files if name.endswith(".js") and name not in libraries}),
        "console.css": "".join(files[f"styles/{name}.css"] for name in _STYLES),
    }
    digest = sha256("".join(assets.values()).encode()).hexdigest()[:12]
    base = f"/console/assets/{digest}"
    preloads = "".join(f'<link rel="modulepreload" href="{base}/{name}">' for name in libraries)
    page = Template((_FOLDER / "index.html").read_text("utf-8")).substitute(assets=base, preloads=preloads)
    return _Site(digest, assets, page)


@routes.get("/console/assets/{digest}/{name:path}")
async def get_console_asset(digest: str, name: str) -> Response:
    site = _site()
    if name not in site.assets:
        raise Problem(404, "not_found", "The console has no such file. Reload the page.")
    # During a rolling upgrade, another version's page may ask.
    caching = "max-age=31536000, immutable" if digest == site.digest else "no-store"
    return Response(site.assets[name], 200, _HEADERS | {"cache-control": caching}, _MEDIA_TYPES[Path(name).suffix])


@routes.get("/console")
@routes.get("/console/{page:path}")
async def get_console() -> Response:
    return Response(_site().page, 200, _HEADERS | {"cache-control": "no-cache"}, "text/html")
