"""Which bytes a model keeps, and from which step to which."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from ..dialects import dfg
from ..dialects.tensors import tensor_of
from ..isa.machine import Machine
from ..isa.views import View, align, extent
from ..support.errors import NpucError, unknown


def users(value: SSAValue) -> Iterator[Operation]:
    """Also those outside its region."""
    for use in value.uses:
        if isinstance(use.operation, dfg.YieldOp) and (region := use.operation.parent_op()):
            yield from users(region.results[use.index])
        else:
            yield use.operation


def view_of(value: SSAValue, memory: str = "") -> View:
    """The value in a buffer of its own. For a cascade's rolling buffer, all that it holds."""
    tensor, op = tensor_of(value), value.owner
    shape = op.kept(tensor.shape) if isinstance(op, dfg.KernelOp) else tensor.shape
    return View(memory, 0, tensor.dtype, shape, tensor.strides or ())


def stored_bytes(value: SSAValue, machine: Machine, memory: str) -> int:
    if memory not in machine.memories:
        raise NpucError(unknown("memory", memory, machine.memories))
    _, _, dtype, shape, strides, *_ = view_of(value)
    return align(extent(shape, strides, dtype), machine.memories[memory].alignment)


def pieces(op: dfg.KernelOp) -> Iterator[tuple[SSAValue, range]]:
    """A concatenation's operands, each with its span of the result's axis."""
    axis, start = getattr(op.kernel, "axis", 0), 0
    for value in op.operands:
        size = tensor_of(value).shape[axis]
        yield value, range(start, start + size)
        start += size


def joined_pieces(model: dfg.ModelOp) -> dict[SSAValue, tuple[SSAValue, int]]:
    """Each result that is computed into a concatenation's, with that and its offset there."""
    found: dict[SSAValue, tuple[SSAValue, int]] = {}
    for op in model.walk():
        if isinstance(op, dfg.KernelOp) and op.joined:
            stride = (op.tensor.strides or ())[getattr(op.kernel, "axis", 0)]
            for number, (value, span) in enumerate(pieces(op)):
                if number in op.joined:
                    found[value] = op.results[0], span.start * stride
    return found


@dataclass(eq=False)
class Block:
    """The bytes of one value, or of a concatenation with the pieces that are computed into it."""

    value: SSAValue
    size: int
    first: int
    last: int
    makers: list[dfg.StoredOp] = field(default_factory=list[dfg.StoredOp])


class Liveness:
    """Steps are the operations that do something, in order. Constants have no blocks."""

    def __init__(self, model: dfg.ModelOp, machine: Machine) -> None:
        passive = dfg.ViewOp | dfg.YieldOp | dfg.ConstantOp | dfg.RegionOp | dfg.ModelOp
        self.steps = [op for op in model.walk() if not isinstance(op, passive)]
        self.joined = joined_pieces(model)
        self.blocks: dict[SSAValue, Block] = {}
        spans: dict[object, tuple[int, int]] = {}
        for step, op in enumerate(self.steps):
            if cascade := getattr(op, "cascade", None):
                spans[cascade] = spans.get(cascade, (step,))[0], step
        for step, op in enumerate(self.steps):
            first, last = spans.get(getattr(op, "cascade", None), (step, step))
            for value in op.results if isinstance(op, dfg.StoredOp) else ():
                assert isinstance(op, dfg.StoredOp)
                home = self._home(value)
                size = stored_bytes(home, machine, op.memory)
                born = 0 if isinstance(op, dfg.InputOp) else first
                self.blocks.setdefault(home, Block(home, size, born, last)).makers.append(op)
            for block in filter(None, map(self.block_of, (*op.operands, *op.results))):
                ends = isinstance(op, dfg.OutputOp | dfg.UpdateOp)
                block.last = max(block.last, len(self.steps) - 1 if ends else last)

    def block_of(self, value: SSAValue) -> Block | None:
        return self.blocks.get(self._home(dfg.storage(value)))

    def _home(self, value: SSAValue) -> SSAValue:
        while value in self.joined:
            value = self.joined[value][0]
        return value
