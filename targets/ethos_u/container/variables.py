"""What lasts from one run to the next: variable tensors, and resource variables."""

from ....isa.instructions import Call, Instruction
from ....isa.tflite.schema import TensorRecord
from ....isa.views import View, align
from ....kernels import Kernel
from ....kernels.base import require
from ....kernels.movement import Pad
from ..chip import ALIGNMENT
from ..machine import CPU
from .arena import ARENA, PERSISTENT, Arena
from .description import NO_LAYER

HOST_CONSTANTS = "host constants"
"""Stands for the memory of the CPU's constants, until the machine is known."""


def host_call(kernel: Kernel, inputs: tuple[View, ...], outputs: tuple[View, ...]) -> Instruction:
    call = Call(kernel.name, kernel.parameters())
    return Instruction("host", CPU, call, inputs, outputs, NO_LAYER)


class Variables:
    def __init__(self, arena: Arena) -> None:
        self.arena, self.persistent = arena, arena.persistent
        """The bytes of `PERSISTENT`, with the resource variables."""
        self.resources: dict[str, View] = {}
        self.initialisers: list[Instruction] = []
        """From the subgraphs that CALL_ONCE runs."""
        self._fills = {x: _zero_point(tensor, "int8") for x, tensor in arena.variables.items()}

    def resource(self, name: str, tensor: TensorRecord, like: View) -> View:
        """A resource variable, in the shape of the tensor that is copied to or from it."""
        if name not in self.resources:
            self.resources[name] = like._replace(memory=PERSISTENT, address=self.persistent)
            self.persistent += align(like.bytes, ALIGNMENT)
            self._fills[self.resources[name]] = _zero_point(tensor, tensor.dtype)
        home = self.resources[name]
        require(home.bytes == like.bytes, f"the variable {name!r} changes its size")
        return like._replace(memory=home.memory, address=home.address)

    def initialisation(self) -> list[Instruction]:
        """Micro sets each byte of a variable to one value, before any initialiser runs."""
        fills = [
            _fill(view.memory, view.address, view.bytes, byte) for view, byte in self._fills.items()
        ]
        gaps = [_fill(ARENA, 0, end, 0)] if (end := self.arena.state_end) else []
        return [*gaps, *(fill for fill in fills if fill.outputs[0].bytes), *self.initialisers]


def _zero_point(tensor: TensorRecord, dtype: str) -> int:
    return int(tensor.zero_points[:1].sum()) % 256 if tensor.dtype == dtype else 0


def _fill(memory: str, address: int, size: int, byte: int) -> Instruction:
    """As the padding of an empty vector, which needs no constant."""
    empty, whole = (View(memory, address, "uint8", (n,), (1,)) for n in (0, size))
    return host_call(Pad(before=(0,), after=(size,), value=byte), (empty,), (whole,))
