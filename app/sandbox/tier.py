"""The steps that every tier takes, and the tier that confines nothing."""

import os
import socket
from typing import NamedTuple

from app.protocol.cell import Cell, Places, Setup
from app.sandbox import rlimits, view


class Confined(NamedTuple):
    places: Places
    egress: socket.socket | None
    """For the service: a listener for the proxy's connections, or a socket over which they are handed in."""


class Tier:
    """Made once, in the fork server. A spare then calls `get_ready` and, when it is given a cell, `confine`."""

    needs_keeper = True
    """Whether a second process must stay outside, to end the worker's tree."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def fork(self) -> int:
        return os.fork()

    def get_ready(self) -> None:
        """Do all that does not depend on the cell."""

    def confine(self, cell: Cell, keeper: socket.socket | None) -> Confined:
        rlimits.apply(cell.quota, counted_alone=False)
        listener = socket.create_server(("127.0.0.1", 0)) if cell.egress else None
        return Confined(view.places_in(cell.folder, listener.getsockname()[1] if listener else None), listener)
