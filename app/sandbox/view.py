"""What every worker may read of the host, and the environment of its commands."""

import sys
from collections.abc import Iterator
from pathlib import Path

import app
from app.protocol.cell import Places

DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
_SYSTEM = ["usr", "bin", "sbin", "lib", "lib32", "lib64"]
# By name, since /etc is also where operators keep the service's keys.
_ETC = [
    *("alternatives", "ld.so.cache", "localtime", "os-release", "debian_version", "mime.types", "magic"),
    *("protocols", "services", "fonts", "terminfo", "python3*", "perl", "java*", "ImageMagick*"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust"),
]
_PYTHON = ["bin", "lib", "lib64", "include", "pyvenv.cfg"]
_PREFIXES = [sys.prefix, sys.base_prefix]
_FOLDERS = [f"{prefix}/bin" for prefix in _PREFIXES if prefix != "/usr"]
_FOLDERS += ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
_ENV = {"PATH": ":".join(dict.fromkeys(_FOLDERS)), "LANG": "C.UTF-8", "USER": "agent"}


def readable(data_dir: str) -> list[Path]:
    """The files, folders and links that programs need. None of them lies below another, or holds the data folder."""
    package = Path(app.__file__).parent
    libraries = [Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    wanted = [
        *(Path("/", name) for name in _SYSTEM),
        *(path for pattern in _ETC for path in Path("/etc").glob(pattern)),
        *(Path(prefix, name) for prefix in _PREFIXES for name in _PYTHON),
        *libraries,
        package,
    ]
    hidden = [Path(data_dir)] if package.parent in libraries else [Path(data_dir), package.parent.resolve()]
    found = {link for path in [*wanted, Path(sys.executable)] if path.exists() for link in _links(path)}
    found |= {part for path in wanted if path.exists() for part in _around(path.resolve(), hidden)}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _links(path: Path) -> Iterator[Path]:
    """The symbolic links that are followed on the way to a path."""
    for step in [*path.parents, path]:
        if step.is_symlink():
            folder = step.parent.resolve()
            yield folder / step.name
            yield from _links(folder / step.readlink())


def _around(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """A path whole, or else its parts that hold nothing hidden."""
    if path in hidden:
        return
    if any(each.is_relative_to(path) for each in hidden):
        for child in path.iterdir():
            yield from _around(child, hidden)
    else:
        yield path


def places(workspace: str, home: str, outputs: str, tmp: str, proxy_port: int | None) -> Places:
    env = {**_ENV, "HOME": home, "TMPDIR": tmp}
    if proxy_port:
        proxy = f"http://127.0.0.1:{proxy_port}"
        env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy)
        env["NODE_USE_ENV_PROXY"] = "1"
    return Places(workspace, home, outputs, tmp, env)


def places_in(folder: str, proxy_port: int | None) -> Places:
    """The places under their names on the host."""
    return places(f"{folder}/workspace", f"{folder}/home", f"{folder}/outputs", f"{folder}/tmp", proxy_port)
