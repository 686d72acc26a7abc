"""Constants as a target stores them: encoded tile by tile, so that sizes depend on the tiling."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from ..dialects import dfg
from ..kernels import Array, Box, Kernel, Spec
from ..support.errors import NpucError
from ..support.plugins import plugin_errors

T = TypeVar("T")


class ConstantEncoding(ABC):
    """How an NPU's kernels take some of their constants, such as compressed weights.

    Each tile of such an operand is encoded by itself, and the instruction reads it as a vector of
    bytes. The instruction's kernel decodes those bytes.
    """

    @abstractmethod
    def operands(self, kernel: Kernel) -> Collection[int]:
        """The numbers of the kernel's inputs that are encoded. Each must be a constant."""

    @abstractmethod
    def encode(self, kernel: Kernel, operand: int, tile: Array) -> bytes:
        """One tile of that input. `kernel` is the whole layer's."""

    @abstractmethod
    def decoding_kernel(self, kernel: Kernel, inputs: Sequence[Spec]) -> Kernel:
        """The kernel that computes from the bytes what `kernel` computes from plain `inputs`."""


class EncodedOperands:
    """The encoded inputs of one `dfg.kernel`. Each tile is encoded once."""

    def __init__(self, op: dfg.KernelOp, encoding: ConstantEncoding | None) -> None:
        self._kernel, self._encoding = op.kernel, encoding
        self._constants: dict[int, dfg.ConstantOp] = {}
        self._streams: dict[tuple[int, Box], bytes] = {}
        if encoding is None or op.device == "host":
            return
        for number in _call(encoding.operands, op.kernel):
            inside = 0 <= number < len(op.operands)
            constant = dfg.definition(op.operands[number]).owner if inside else None
            if not isinstance(constant, dfg.ConstantOp):
                raise NpucError(
                    f"the target encodes input {number} of {op.kernel.name}, which is no constant; "
                    "it needs a rule that leaves such a layer to the host"
                )
            self._constants[number] = constant

    def __contains__(self, operand: int) -> bool:
        return operand in self._constants

    def __bool__(self) -> bool:
        return bool(self._constants)

    def stream(self, operand: int, box: Box) -> bytes:
        """The bytes of one tile of an encoded input."""
        assert self._encoding
        if (operand, box) not in self._streams:
            array = self._constants[operand].array
            tile = array[tuple(slice(span.start, span.stop) for span in box)]
            stream = _call(self._encoding.encode, self._kernel, operand, tile)
            if type(stream) is not bytes or not stream:
                raise NpucError(f"the target's encoding gives no bytes for {self._kernel.name}")
            self._streams[operand, box] = stream
        return self._streams[operand, box]

    def stored(self, operand: int, tile: Spec) -> Spec:
        """The largest stream among an input's tiles of this size. A plain input stays as it is."""
        if operand not in self:
            return tile
        boxes = dfg.Level(tile.shape).tiles(self._constants[operand].tensor.spec.whole)
        return Spec((max(len(self.stream(operand, box)) for box in boxes),), "uint8")

    def whole_sizes(self) -> Iterator[tuple[dfg.ConstantOp, int]]:
        """Each encoded constant, and its bytes as a single tile."""
        for operand, constant in self._constants.items():
            yield constant, len(self.stream(operand, constant.tensor.spec.whole))

    def kernel(self, kernel: Kernel, inputs: Sequence[Spec]) -> Kernel:
        """What the instruction for one tile calls, given that tile's kernel and plain inputs."""
        if not (self and self._encoding):
            return kernel
        decoding = _call(self._encoding.decoding_kernel, kernel, inputs)
        if not isinstance(decoding, Kernel):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise NpucError(f"the target's encoding gives no kernel for {kernel.name}")
        return decoding


def _call(method: Callable[..., T], *arguments: Any) -> T:
    with plugin_errors(f"the target's encoding fails in {method.__name__}"):
        return method(*arguments)
