"""What the simulator reports about a wrong program."""

from typing import Literal

from ..support.errors import NpucError

FaultKind = Literal[
    "conflict",
    "unwritten read",
    "out of bounds",
    "misaligned",
    "past limits",
    "malformed",
    "deadlock",
]


class Fault(NpucError):
    """A hazard, or an instruction that the machine cannot execute."""

    def __init__(self, kind: FaultKind, message: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind
