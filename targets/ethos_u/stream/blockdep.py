"""The rule for BLOCKDEP, which lets an operation start before the one before it has ended.

An operation works through its output in blocks: through the depth, then across, then down. A block
takes one job, or, if its outputs need all input channels, a job for each slice of those. With
BLOCKDEP n, job i may start while the last n - i blocks of the operation before are unwritten.
Writes keep their order, so only reads can be too early.
"""

from collections.abc import Iterator
from itertools import islice, product

from ....isa.disassembler import describe_view
from ....isa.views import ITEM_BYTES, View, specs
from ....kernels import Box
from ....simulator import Fault, overlap
from ..operations import Elementwise, Operation, Weighted, Windowed
from .decoding import Work

_JOB_BYTES = 32
"""The most that a job reads of one pixel, if a block has several jobs."""
_EARLY_WINDOW = 32, 64
"""The part of a window that Vela takes a job to read early. Many sub-kernels precede the rest."""


def check_blockdep(kernel: Operation, work: Work, previous: Work) -> None:
    (written,) = previous.outputs
    if work.drained or not any(overlap(view, written) for view in work.inputs):
        return
    if isinstance(kernel, Weighted) and any(overlap(x, written) for x in work.inputs[1:3]):
        problem = f"it may fetch weights or scales before {previous.title} has written them"
        raise Fault("conflict", f"{problem}; it needs KERNEL_WAIT 0")
    if kernel.blockdep and _broadcasts(kernel, work, written):
        problem = f"it broadcasts what {previous.title} writes"
        raise Fault("conflict", f"{problem}; BLOCKDEP must be 0, and is {kernel.blockdep}")
    last = [written.window(box) for box in islice(_blocks(previous, -1), kernel.blockdep)]
    for number, views in enumerate(islice(_jobs(kernel, work), kernel.blockdep)):
        for back, block in enumerate(last[: kernel.blockdep - number]):
            if any(overlap(view, block) for view in views):
                raise Fault(
                    "conflict",
                    f"with BLOCKDEP {kernel.blockdep}, its job {number} may read "
                    f"{describe_view(block)} before {previous.title} has written it; "
                    f"BLOCKDEP must be at most {number + back}",
                )


def _broadcasts(kernel: Operation, work: Work, written: View) -> bool:
    """Vela does not say which jobs read a broadcast input, and lets none of them start early."""
    if not (isinstance(kernel, Elementwise) and kernel.has_ifm2):
        return False
    ifm, ifm2 = work.inputs[:2]
    return ifm2.shape != ifm.shape and overlap(ifm2, written)


def _blocks(work: Work, direction: int = 1) -> Iterator[Box]:
    shape, block = work.outputs[0].shape, (1, *work.registers.sizes("OFM_BLK"))
    starts = (range(0, size, step)[::direction] for size, step in zip(shape, block, strict=True))
    for first in product(*starts):
        axes = zip(first, block, shape, strict=True)
        yield tuple(range(start, min(start + step, size)) for start, step, size in axes)


def _jobs(kernel: Operation, work: Work) -> Iterator[list[View]]:
    """What each job reads of the feature maps. A window's sub-kernels count as one job."""
    inputs, ofm = work.inputs[: kernel.operand_count(work.inputs)], work.outputs[0].spec
    if not isinstance(kernel, Windowed):
        for box in _blocks(work):
            _, parts = kernel.tile_operands(box, specs(inputs), ofm)
            yield list(map(View.window, inputs, parts))
        return
    ifm, views = kernel.whole_input(specs(inputs)), (inputs[0], *inputs[kernel.OPERANDS :])
    tiles = dict(zip(((0, 0), *kernel.tiles), views, strict=True))
    depth = kernel.job_depth(ifm)
    for box in _blocks(work):
        (_, *spans, channels), _ = kernel.input_box(box, ifm, ofm)
        rows, columns = (
            spans[n][: (len(box[1 + n]) - 1) * kernel.stride[n] + _EARLY_WINDOW[n]] for n in (0, 1)
        )
        step = min(depth, _JOB_BYTES // ITEM_BYTES[ifm.dtype]) if depth else len(channels)
        for first in range(0, len(channels), step):
            some = channels[first : first + step]
            yield [
                view.window((box[0], _cut(rows, y, view, 1), _cut(columns, x, view, 2), some))
                for (y, x), view in tiles.items()
            ]


def _cut(span: range, origin: int, tile: View, axis: int) -> range:
    """The part of a span that lies in a tile, counted from the tile's origin."""
    return range(max(span.start - origin, 0), min(span.stop - origin, tile.shape[axis]))
