"""The entry that runs commands and nothing else, for the sandbox's self-test."""

import socket
import subprocess

import msgspec

from app.protocol.cell import Places


def main(connection: socket.socket, places: Places) -> None:
    """Send the places. Then answer each line, a JSON list of arguments, with `[exit code, output]`."""
    connection.sendall(msgspec.json.encode(places) + b"\n")
    for line in connection.makefile("rb"):
        arguments = msgspec.json.decode(line, type=list[str])
        done = subprocess.run(arguments, env=places.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        connection.sendall(msgspec.json.encode((done.returncode, done.stdout.decode(errors="replace"))) + b"\n")
