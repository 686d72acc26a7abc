"""True, anti and output dependences."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import dfg, lir
from ..dialects.structure import ops_of
from ..isa.views import View, unblocked
from ..kernels import Array
from ..support.errors import NpucError
from ..support.limits import MAX_INSTRUCTIONS
from .accesses import runs
from .liveness import steps
from .stages import with_memories

Kind = Literal["true", "anti", "output"]
_Edge = tuple[int, int, Kind]
"""The numbers of a later operation and of the earlier one that it depends on."""


class Dependence(NamedTuple):
    """Why an operation must come after another."""

    source: Operation
    """The earlier operation."""
    kind: Kind
    """`true` reads what `source` wrote, `anti` overwrites what it read, and `output` overwrites
    what it wrote."""


def dependences(module: ModuleOp) -> dict[Operation, list[Dependence]]:
    """What each operation must follow. Any order that keeps these computes the same values.

    On `lir` the keys are the ports, the instructions outside repeats, and the repeats as wholes.
    They are exact to the byte: only the last write before an access, and the next write after a
    read, count. Buffers share bytes by their addresses or, before allocation, by their ties.
    Waits have no part, so run `lir-insert-waits` again after reordering.
    """
    model = with_memories(module, "dependences")
    ops = [op for op in steps(module) if not isinstance(op, lir.WaitOp)]
    edges = _tensor_edges(ops) if isinstance(model, dfg.ModelOp) else _byte_edges(model, ops)
    found: dict[Operation, list[Dependence]] = {op: [] for op in ops}
    for later, earlier, kind in sorted(set(edges)):
        found[ops[later]].append(Dependence(ops[earlier], kind))
    return found


def _tensor_edges(ops: Sequence[Operation]) -> Iterator[_Edge]:
    """Tensors are written once, so only a kernel that works in place has anti dependences."""
    writers: dict[SSAValue, int] = {}
    readers: dict[SSAValue, list[int]] = {}
    for number, op in enumerate(ops):
        operands = [dfg.storage(value) for value in op.operands]
        if isinstance(op, dfg.KernelOp) and op.overwrites is not None:
            for reader in readers.get(operands[op.overwrites], ()):
                yield number, reader, "anti"
        for value in filter(writers.__contains__, operands):  # Constants have no writer.
            yield number, writers[value], "true"
            readers.setdefault(value, []).append(number)
        writers.update(dict.fromkeys(op.results, number))


class _Access(NamedTuple):
    """The bytes that one operation touches through one view, as disjoint intervals."""

    number: int
    writes: bool
    starts: Array
    ends: Array


def require_bounded(program: lir.ProgramOp) -> None:
    """For an analysis that visits each iteration of the repeats."""
    if sum(op.times for op in ops_of(program, lir.RepeatOp)) > MAX_INSTRUCTIONS:
        raise NpucError(f"the program issues more than {MAX_INSTRUCTIONS:,} instructions")


def _byte_edges(program: lir.ProgramOp, ops: Sequence[Operation]) -> Iterator[_Edge]:
    require_bounded(program)
    placed = all(buffer.address is not None for buffer in ops_of(program, lir.BufferOp))
    spaces: dict[Hashable, list[_Access]] = {}
    for number, op in enumerate(ops):
        times = lir.times_of(op)
        for writes, value, view in _views(op):
            buffer = lir.buffer_of(value)
            space, base = (None, buffer.address or 0) if placed else buffer.tie or (buffer, 0)
            if view.bytes:
                starts, ends = _intervals(view, times)
                access = _Access(number, writes, starts + base, ends + base)
                spaces.setdefault((buffer.memory, space), []).append(access)
    for accesses in spaces.values():
        yield from _edges_in_space(accesses)


def _views(op: Operation) -> Iterator[tuple[bool, SSAValue, View]]:
    """Whether each is written. The runtime writes the inputs, and reads the outputs."""
    if isinstance(op, lir.PortOp):
        yield isinstance(op, lir.InputOp), op.buffer, op.view
    for instruction in ops_of(op, lir.InstructionOp):
        for writes, accesses in zip((False, True), instruction.accesses(), strict=True):
            yield from ((writes, *access) for access in accesses)


def _intervals(view: View, times: int) -> tuple[Array, Array]:
    """The starts and ends of the bytes that the view covers in all iterations together."""
    views = {view.at_iteration(iteration) for iteration in range(times)}
    moved = [runs(part) for each in views for part in unblocked(each)]
    starts = np.sort(np.concatenate([starts for starts, _ in moved]))
    ends = np.sort(np.concatenate([starts + length for starts, length in moved]))
    gaps = starts[1:] > ends[:-1]
    return starts[np.append(True, gaps)], ends[np.append(gaps, True)]


def _edges_in_space(accesses: list[_Access]) -> Iterator[_Edge]:
    """The bounds of all intervals cut the space into cells, each of which has one writer at a time.

    A forward sweep finds each cell's last writer, and a backward sweep its next one.
    """
    bounds = np.unique(np.concatenate([x for access in accesses for x in access[2:]]))

    def cells(access: _Access) -> Array:
        first, end = np.searchsorted(bounds, access.starts), np.searchsorted(bounds, access.ends)
        counts: Array = end - first
        return np.repeat(end - np.cumsum(counts), counts) + np.arange(int(counts.sum()))

    for direction in (1, -1):
        writer = np.full(len(bounds), -1)
        # An operation's reads go before its writes, so that they do not meet its own writes.
        for access in sorted(accesses, key=lambda x: (direction * x.number, x.writes)):
            touched, number = cells(access), access.number
            for other in set(writer[touched].tolist()) - {-1, number}:
                if direction == 1:
                    yield number, other, "output" if access.writes else "true"
                elif not access.writes:
                    yield other, number, "anti"
            if access.writes:
                writer[touched] = number
