"""An approval's id says where its stream stopped, so any node can go on from there with nothing stored."""

import re
from dataclasses import dataclass
from typing import Self

from app.protocol.problems import invalid

_FORM = re.compile(r"(\w{1,64})\.(\d{1,18})\.(\w{1,64})", re.ASCII)


@dataclass(frozen=True)
class Place:
    run_id: str
    seq: int
    request_id: str

    def __str__(self) -> str:
        return f"{self.run_id}.{self.seq}.{self.request_id}"

    @classmethod
    def parse(cls, field: str, given: str) -> Self:
        if not (match := _FORM.fullmatch(given)):
            raise invalid(field, "is not an id that a stream of this service gave")
        return cls(match[1], int(match[2]), match[3])
