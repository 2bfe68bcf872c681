"""The difference between two manifests in git's patch format. A patch is always valid UTF-8."""

import hashlib
import re
import zlib
from base64 import b85encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from string import ascii_lowercase, ascii_uppercase

from app.protocol.chores import CHUNK_BYTES
from app.store.workspaces.hunks import hunks
from app.store.workspaces.manifest import EMPTY, Entry, File, Folder, Shelf, Symlink, Tree

MAX_TEXT_BYTES = 8 * 2**20
"""A larger file is streamed as binary, since comparing lines holds both versions in memory."""
SYMLINK_MODE = 0o120000
LINE_LENGTHS = (ascii_uppercase + ascii_lowercase).encode()
"""Each line of a binary patch begins with the letter for the number of bytes in it."""


def patch(shelf: Shelf, old: str, new: str) -> Iterator[bytes]:
    if old == new:
        return
    pending = [_pairs(shelf, shelf.tree(old, root=True), shelf.tree(new, root=True))]
    folders: list[bytes] = []
    while pending:
        pair = next(pending[-1], None)
        if pair is None:
            pending.pop()
            del folders[-1:]
            continue
        name, before, after = pair
        if isinstance(before, Folder) or isinstance(after, Folder):
            trees = [entry.tree if isinstance(entry, Folder) else EMPTY for entry in (before, after)]
            pending.append(_pairs(shelf, *map(shelf.tree, trees)))
            folders.append(name)
        else:
            yield from _file_patch(shelf, b"/".join([*folders, name]), _as_git(before), _as_git(after))


def _pairs(shelf: Shelf, old: Tree, new: Tree) -> Iterator[tuple[bytes, Entry | None, Entry | None]]:
    """Entries that differ. A change of kind is a removal and then an addition."""
    befores, afters = shelf.entries(old, unless_in=new), shelf.entries(new, unless_in=old)
    for name in sorted(befores.keys() | afters.keys()):
        before, after = befores.get(name), afters.get(name)
        if before == after or name.lower() == b".git":
            continue
        if before and after and type(before) is not type(after):
            yield name, before, None
            yield name, None, after
        else:
            yield name, before, after


def _as_git(entry: File | Symlink | None) -> File:
    """To git a symlink is a file holding its target, and an absent file has mode 0."""
    if entry is None:
        return File(b"", 0, 0, b"", [])
    if isinstance(entry, Symlink):
        return File(b"", SYMLINK_MODE, len(entry.target), entry.target, [])
    return File(b"", 0o100755 if entry.mode & 0o100 else 0o100644, entry.size, entry.inline, entry.blobs)


def _file_patch(shelf: Shelf, path: bytes, old: File, new: File) -> Iterator[bytes]:
    if old == new:
        return
    old_name, new_name = _quote(b"a/" + path), _quote(b"b/" + path)
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if not old.mode:
        yield b"new file mode %o\n" % new.mode
    elif not new.mode:
        yield b"deleted file mode %o\n" % old.mode
    elif old.mode != new.mode:
        yield b"old mode %o\nnew mode %o\n" % (old.mode, new.mode)
        if (old.inline, old.blobs) == (new.inline, new.blobs):
            return
    before, after = _text(shelf, old), _text(shelf, new)
    old_id = _git_id(old, shelf.content(old) if before is None else [before])
    new_id = _git_id(new, shelf.content(new) if after is None else [after])
    yield b"index %s..%s%s\n" % (old_id, new_id, b" %o" % new.mode if old.mode == new.mode else b"")
    if before is None or after is None:
        yield b"GIT binary patch\nliteral %d\n" % new.size
        yield from _literal(shelf.content(new))
    elif before != after:
        yield b"--- %s\n+++ %s\n" % (old_name if old.mode else b"/dev/null", new_name if new.mode else b"/dev/null")
        yield from hunks(before, after)


def _text(shelf: Shelf, file: File) -> bytes | None:
    if file.size <= MAX_TEXT_BYTES and b"\0" not in (content := b"".join(shelf.content(file))):
        with suppress(UnicodeDecodeError):
            content.decode()
            return content
    return None


def _git_id(file: File, content: Iterable[bytes]) -> bytes:
    if not file.mode:
        return b"0" * 40
    digest = hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    for chunk in content:
        digest.update(chunk)
    return digest.hexdigest().encode()


def _literal(content: Iterable[bytes]) -> Iterator[bytes]:
    deflate, rest = zlib.compressobj(1), b""
    # In pieces, since the encoder takes many times its input in memory.
    for chunk in (blob[start : start + CHUNK_BYTES] for blob in content for start in range(0, len(blob), CHUNK_BYTES)):
        data = rest + deflate.compress(chunk)
        whole = len(data) - len(data) % len(LINE_LENGTHS)
        yield _base85_lines(data[:whole])
        rest = data[whole:]
    yield _base85_lines(rest + deflate.flush()) + b"\n"


def _base85_lines(data: bytes) -> bytes:
    text, row = b85encode(data, pad=True), len(LINE_LENGTHS)
    return b"".join(
        b"%c%s\n" % (LINE_LENGTHS[min(row, len(data) - start) - 1], text[start * 5 // 4 : (start + row) * 5 // 4])
        for start in range(0, len(data), row)
    )


def _quote(path: bytes) -> bytes:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], path)
    return path if escaped == path and b" " not in path else b'"%s"' % escaped
