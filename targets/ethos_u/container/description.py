"""What npuc's own files add for its reports: a version byte, and then compressed JSON."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from ....isa.program import Layer
from ....kernels.base import require
from ....support.errors import NpucError
from ....support.parsing.values import convert
from ..chip import CHIPS
from .format import DESCRIPTION

_VERSION = 1
_MOST_BYTES = 1 << 26
NO_LAYER = -1
"""Of an operator that the writer adds to join the others."""


@dataclass(frozen=True)
class Description:
    macs: int
    machine: Mapping[str, object]
    """The changes to the target's machine."""
    batch: int | None
    vendor_like: bool | None
    layers: tuple[Layer, ...]
    owners: tuple[tuple[int, ...], ...]
    """For each operator, the number of its layer. A section has one for each of its operations."""

    def pack(self) -> bytes:
        text = json.dumps(list(vars(self).values()), separators=(",", ":"))
        return bytes([_VERSION]) + zlib.compress(text.encode(), 9)

    @staticmethod
    def unpack(data: bytes) -> "Description":
        if data and data[0] > _VERSION:
            raise NpucError(
                f"its {DESCRIPTION} entry has version {data[0]}; "
                f"this npuc reads up to version {_VERSION}"
            )
        try:
            values = json.loads(zlib.decompressobj().decompress(data[1:], _MOST_BYTES))
            fields = zip(Description.__annotations__, values, strict=True)
            found = convert(Description, dict(fields))
            numbers = (number for operator in found.owners for number in operator)
            require(all(NO_LAYER <= n < len(found.layers) for n in numbers), "no such layer")
            require(found.macs in CHIPS and (found.batch or 1) > 0, "no such chip or batch")
        except (zlib.error, ValueError, TypeError, RecursionError, NpucError):
            raise NpucError(f"its {DESCRIPTION} entry is damaged") from None
        return found
