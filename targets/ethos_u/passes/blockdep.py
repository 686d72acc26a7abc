"""How many blocks of an operation may overlap in time with the operation before.

An operation works through its output in blocks: through the depth, then across, then down. A block
takes one job for each slice of the input's depth that it needs. With BLOCKDEP n, job i may start
while the last n - i blocks of the operation before are unwritten.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, product

from ....analysis.accesses import overlap
from ....dialects import lir
from ....isa.views import View, specs
from ....kernels import Box, Shape, Spec
from ..chip import MOST_BLOCKDEP, Block
from ..operations import Operation, Windowed


def blockdep(op: lir.KernelOp, previous: lir.KernelOp) -> int:
    kernel, before = op.kernel, previous.kernel
    assert isinstance(kernel, Operation) and isinstance(before, Operation)
    if not (kernel.block and before.block):
        return 0
    (inputs, _), (_, [(buffer, written)]) = op.accesses(), previous.accesses()
    most, operands, output = MOST_BLOCKDEP, tuple(specs(op.reads)), op.writes[0].spec
    for number, (source, read) in enumerate(inputs):
        if not _bounds_meet(lir.placed_view(source, read), lir.placed_view(buffer, written)):
            continue
        alike = source is buffer and (read.dtype, read.strides) == (written.dtype, written.strides)
        if not alike or read.shape != operands[0].shape:
            return 0  # Vela's source establishes no overlap after a reshape or for a broadcast.
        last = tuple(_first(_blocks(written.shape, before.block, backwards=True)))
        for jobs in (_jobs(kernel, operands, number, output), _tiles(kernel, read.spec)):
            most = min(most, _clearance(read, tuple(_first(jobs)), written, last))
    return most


def _bounds_meet(a: View, b: View) -> bool:
    return a.memory == b.memory and a.start < b.end and b.start < a.end


@lru_cache(maxsize=4096)
def _clearance(read: View, jobs: Sequence[Box], written: View, last: Sequence[Box]) -> int:
    """The BLOCKDEP at which these first jobs miss these last blocks."""
    most = min(len(jobs), len(last))
    for (job, box), (back, block) in product(enumerate(jobs), enumerate(last)):
        if job + back < most and overlap(read.window(box), written.window(block)):
            most = job + back
    return most


def _jobs(kernel: Operation, inputs: Sequence[Spec], number: int, output: Spec) -> Iterator[Box]:
    """What each job reads of an input."""
    assert kernel.block
    for block in _blocks(output.shape, kernel.block):
        *pixels, channels = kernel.tile(block, inputs, output)[1][number]
        depth = kernel.job_depth(inputs[0]) or len(channels)
        for start in range(0, len(channels), depth):
            yield *pixels, channels[start : start + depth]


def _tiles(kernel: Operation, ifm: Spec) -> Iterator[Box]:
    """What Vela takes each job to read: tiles of the input that neither overlap nor are padded.

    They may lie further on than the true jobs, and only Vela's rule has been proved on chips.
    """
    assert kernel.block
    rows, columns, depth = kernel.block
    if isinstance(kernel, Windowed):
        rows = (rows - 1) * kernel.stride[0] + kernel.window.reach(0)
        columns = (columns - 1) * kernel.stride[1] + kernel.window.reach(1)
    return _blocks(ifm.shape, (rows, columns, kernel.job_depth(ifm) or depth))


def _blocks(shape: Shape, block: Block, backwards: bool = False) -> Iterator[Box]:
    cuts = (
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, (1, *block), strict=True)
    )
    return product(*(cut[::-1] if backwards else cut for cut in cuts))


def _first(boxes: Iterable[Box]) -> Iterator[Box]:
    return islice(boxes, MOST_BLOCKDEP)
