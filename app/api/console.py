"""Serves the operators' web pages. They hold no data, so they need no key."""

from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from string import Template

from fastapi import APIRouter, Response

from app.protocol.problems import Problem

routes = APIRouter(include_in_schema=False)
ROUTERS = [routes]

_FOLDER = Path(__file__).parents[1] / "console"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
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


@dataclass(frozen=True)
class _Site:
    digest: str
    """Of all assets. It is part of their URLs, so a browser may keep them for good."""
    assets: dict[str, bytes]
    page: str


@cache
def _site() -> _Site:
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    assets = {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}
    digest = sha256(b"".join(assets.values())).hexdigest()[:12]
    base = f"/console/assets/{digest}"
    # Naming every module saves a round trip for each level of imports.
    preloads = "".join(f'<link rel="modulepreload" href="{base}/{name}">' for name in assets if name.endswith(".js"))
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
