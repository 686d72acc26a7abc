"""Instructions on the C runtime's kernels, in the simulator's own memories."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from ...isa.encoding import Encoder
from ...isa.instructions import Instruction
from ...isa.packing import pack
from ...kernels import Array
from ...kernels.base import is_builtin
from . import _extension  # pyright: ignore[reportMissingModuleSource]

_FASTER_THAN_NUMPY = frozenset(
    {"broadcast", "concat", "copy", "pad", "resize_nearest", "slice", "transpose"}
    | {"average_pool", "fixed_lstm", "lookup", "softmax", "softmax16", "unpack_int4"}
)
"""Even without vector instructions, and at any size."""
_SMALL = 512
"""Up to this many elements, a call of NumPy takes longer than any scalar loop."""


class Decoded(NamedTuple):
    number: int
    vectorized: bool


class NativeProgram:
    """The C runtime decodes each instruction from its ENF encoding, and checks it for itself."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        memories: Mapping[str, Array],
        constant_bytes: Mapping[str, int],
        kernels: str,
    ) -> None:
        """Weights in a memory's first `constant_bytes` are read only once."""
        encoder = Encoder()
        commands = [encoder.command(x) if is_builtin(x.call.kernel) else b"" for x in instructions]
        areas = tuple((name, data, constant_bytes.get(name, 0)) for name, data in memories.items())
        self._handle = _extension.create(pack(list(encoder.names)), areas, kernels)
        appended = (_extension.append(self._handle, command) for command in commands)
        self.decoded = [found and Decoded(*found) for found in appended]
        """For each instruction, or None where the C runtime refuses it."""

    def run(self, first: int, stop: int) -> int:
        """Gives `stop`, or the number of an instruction that failed."""
        return _extension.run(self._handle, first, stop)


def suits_scalar_code(instruction: Instruction) -> bool:
    """Whether the executor's plain C is quicker than NumPy, and sure to give the same bytes."""
    if instruction.call.kernel in _FASTER_THAN_NUMPY:
        return True
    views = instruction.inputs + instruction.outputs
    parameters = dict(instruction.call.parameters)
    on_reals = "scales" in parameters or parameters.get("function") == "l2"
    on_reals |= any(view.dtype.startswith("float") for view in views)
    return not on_reals and all(prod(view.shape) <= _SMALL for view in views)
