"""Paths that callers give, relative to a workspace."""

MAX_PATH_BYTES = 4095
MAX_NAME_BYTES = 255


def relative_path(text: str) -> str:
    """The path without `.`, `..` or spare slashes. A ValueError says why it names nothing in a workspace."""
    try:
        size = len(text.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        raise ValueError(f"the path {text[:80]!r} is not valid Unicode") from None
    if size > MAX_PATH_BYTES:
        raise ValueError(f"the path {text[:80]!r}... is too long: the limit is {MAX_PATH_BYTES} bytes")
    if "\0" in text:
        raise ValueError(f"the path {text!r} contains a NUL character")
    if text.startswith("/"):
        raise ValueError(f"the path {text!r} is absolute; give one relative to the workspace")
    names: list[str] = []
    for name in text.split("/"):
        if name == "..":
            if not names:
                raise ValueError(f"the path {text!r} leaves the workspace")
            names.pop()
        elif len(name.encode(errors="surrogateescape")) > MAX_NAME_BYTES:
            raise ValueError(f"a name in the path {text!r} is too long: the limit is {MAX_NAME_BYTES} bytes")
        elif name not in ("", "."):
            names.append(name)
    if not names:
        raise ValueError(f"the path {text!r} is empty: it names nothing inside the workspace")
    return "/".join(names)


def printable(path: str) -> str:
    """A path from the disk as valid Unicode: a byte that is not UTF-8 reads as `\\xff`."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
