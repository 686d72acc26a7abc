"""The chip's registers, as the commands so far have set them."""

from collections.abc import Sequence
from typing import TypeVar

from ....isa.views import DType
from ....simulator import Fault
from ..operations import Scale
from . import fields
from .commands import Command, signed

T = TypeVar("T")


class Registers(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise Fault("malformed", f"it needs {name}, which the stream has not set")

    def choice(self, name: str, options: Sequence[T | None], first: int = 0, bits: int = 16) -> T:
        """The option that a register's field selects. The field starts at the bit `first`."""
        field = name if bits == 16 else f"the field at bit {first} of {name}"
        return choose(options, self[name] >> first & (1 << bits) - 1, field)

    def number(self, name: str) -> int:
        return signed(self[name], 16)

    def scale(self, name: str) -> Scale:
        shift, multiplier = divmod(self[name], 1 << 32)
        return multiplier, shift

    def sizes(self, prefix: str) -> tuple[int, ...]:
        """A height, a width and a depth."""
        return tuple(self[f"{prefix}_{axis}_M1"] + 1 for axis in fields.AXES)

    def dtype(self, feature_map: str) -> DType:
        number = fields.type_number(name := f"{feature_map}_PRECISION", self[name])
        return choose(fields.TYPES, number, f"the type of the {feature_map}")

    def in_bricks(self, feature_map: str) -> bool:
        return bool(self[f"{feature_map}_PRECISION"] & fields.NHCWB16)


def choose(options: Sequence[T | None], number: int, field: str) -> T:
    if number >= len(options) or (chosen := options[number]) is None:
        raise Fault("malformed", f"{field} has the value {number}, which is reserved or unused")
    return chosen


def check_bits(command: Command) -> None:
    if stray := command.value & ~fields.USED_BITS.get(command.name, -1):
        problem = f"{command.title} sets the bits {stray:#x}, which are reserved or unused"
        raise Fault("malformed", problem)
