"""Builds and compares trees of files."""

import os
import random
import stat


def build(root, spec):
    """A value is bytes for a file, (bytes, mode), a str for a symlink's target, or an int for a folder's mode."""
    for name, value in spec.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, int):
            path.mkdir(exist_ok=True)
            path.chmod(value)
        elif isinstance(value, str):
            path.symlink_to(value)
        else:
            content, mode = value if isinstance(value, tuple) else (value, 0o644)
            path.write_bytes(content)
            path.chmod(mode)


def read(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = os.path.join(folder, name)
            mode, key = os.lstat(path).st_mode, os.path.relpath(path, root)
            if stat.S_ISLNK(mode):
                found[key] = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[key] = (file.read(), stat.S_IMODE(mode))
            else:
                found[key] = stat.S_IMODE(mode)
    return found


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


async def stream(*chunks):
    for chunk in chunks:
        yield chunk


VARIED = {
    "a.txt": b"one\r\ntwo",
    "empty": b"",
    "bin/run": (b"#!/bin/sh\n", 0o755),
    "bin/link": "../a.txt",
    "dangling": "nowhere",
    "hollow": 0o700,
    "frozen/kept": (noise(5000), 0o444),
    "frozen": 0o555,
    "nested/.git/HEAD": b"ref: refs/heads/main\n",
    "nested/.git/refs/heads": 0o755,
    'naïve "name"\n.txt': b"odd",
}
