"""Make the program's ordering that of the chip: one command processor, and BLOCKDEP."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.structure import container_of
from ....isa.strides import offset
from ....isa.views import View, specs
from ....kernels import Array, Box, Spec
from ..chip import KERNELS_IN_FLIGHT, MOST_BLOCKDEP, TRANSFERS_IN_FLIGHT, Block, ceil_div
from ..machine import CPU, DMA, NPU
from ..operations import Operation

_IN_FLIGHT = {NPU: KERNELS_IN_FLIGHT, DMA: TRANSFERS_IN_FLIGHT}


@dataclass(frozen=True)
class Synchronise(ModulePass):
    """Set each operation's BLOCKDEP, and add the waits that the chip makes by itself.

    One processor issues all commands, so a wait holds up operations and transfers alike, and each
    waits if too many of the other are in flight. The CPU and the NPU take turns.
    """

    name = "ethos-u-synchronise"
    needs = ("lir-insert-waits",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        previous: lir.KernelOp | None = None
        lags: dict[str, dict[str, int]] = {CPU: {}, NPU: {}, DMA: {}}
        """For each engine, the waits of its next instruction."""
        for command in program.commands("run"):
            if isinstance(command, lir.WaitOp):
                if command.engine != CPU and command.lag < _IN_FLIGHT.get(command.on, 0):
                    for engine in _IN_FLIGHT:
                        lags[engine][command.on] = min(
                            command.lag, lags[engine].get(command.on, command.lag)
                        )
                    previous = None if (command.on, command.lag) == (NPU, 0) else previous
                Rewriter.erase_op(command)
                continue
            assert isinstance(command, lir.KernelOp)
            engine = command.engine
            own = {NPU: {DMA: TRANSFERS_IN_FLIGHT}, DMA: {NPU: KERNELS_IN_FLIGHT}, CPU: {}}[
                engine
            ] | lags[engine]
            waits = [lir.WaitOp.assemble(engine=engine, on=on, lag=lag) for on, lag in own.items()]
            Rewriter.insert_op(waits, InsertPoint.before(command))
            lags[engine] = {}
            for other, pending in lags.items():
                if (other == CPU) != (engine == CPU):
                    pending[engine] = 0
                elif engine in pending:  # It counts back from where it will stand.
                    pending[engine] += 1
            if isinstance(command.kernel, Operation):
                command.kernel = replace(command.kernel, blockdep=_blockdep(command, previous))
            previous = command if engine == NPU else previous if engine == DMA else None


def _blockdep(op: lir.KernelOp, previous: lir.KernelOp | None) -> int:
    """The most blocks that may overlap: job i must not read the last BLOCKDEP - i of `previous`."""
    kernel, block = op.kernel, getattr(previous and previous.kernel, "block", None)
    if previous is None or block is None or not isinstance(kernel, Operation):
        return 0
    ((buffer, ofm),), most = previous.accesses()[1], MOST_BLOCKDEP
    start, end = (written := lir.placed_view(buffer, ofm)).bounds
    for number, (source, view) in enumerate(op.accesses()[0]):
        low, high = (placed := lir.placed_view(source, view)).bounds
        if placed.memory != written.memory or high <= start or end <= low:
            continue
        alike = source is buffer and (view.dtype, view.strides) == (ofm.dtype, ofm.strides)
        if not alike or (number and view.shape != op.reads[0].shape):
            return 0  # Vela's source establishes no overlap after a reshape or for a broadcast.
        views = tuple(
            x if n == number else x._replace(address=0, ring=None) for n, x in enumerate(op.reads)
        )
        most = min(most, _distance(kernel, views, number, op.writes[0].spec, ofm, block))
    return most


def _distance(
    kernel: Operation,
    inputs: tuple[View, ...],
    number: int,
    output: Spec,
    written: View,
    block: Block,
) -> int:
    assert kernel.block
    blocks = prod(map(ceil_div, written.shape[1:], block))
    last = [
        _addresses(written, _block(written.shape, block, blocks - 1 - n))
        for n in range(min(blocks, MOST_BLOCKDEP))
    ]
    depth = inputs[0].shape[3]
    step = kernel.job_depth(inputs[0].spec)
    jobs_per_block = ceil_div(depth, step or depth)
    jobs = min(jobs_per_block * prod(map(ceil_div, output.shape[1:], kernel.block)), MOST_BLOCKDEP)
    most = min(len(last), jobs)
    for job in range(jobs):
        index, part = divmod(job, jobs_per_block)
        box = kernel.tile(_block(output.shape, kernel.block, index), specs(inputs), output)[1][
            number
        ]
        read = _addresses(
            inputs[number], (*box[:3], box[3][part * step : (part + 1) * step] if step else box[3])
        )
        for back, addresses in enumerate(last[: max(most - job, 0)]):
            if np.intersect1d(read, addresses, assume_unique=True).size:
                most = min(most, job + back)
    return most


def _block(shape: tuple[int, ...], block: Block, number: int) -> Box:
    """Blocks are numbered through the depth, then across, then down."""
    place = np.unravel_index(number, tuple(map(ceil_div, shape[1:], block)))
    spans = zip(place, block, shape[1:], strict=True)
    return range(1), *(range(n * step, min((n + 1) * step, size)) for n, step, size in spans)


def _addresses(view: View, box: Box) -> Array:
    """Of each element."""
    _, rows, columns, channels = np.ix_(*(np.arange(x.start, x.stop) for x in box))
    if view.ring:
        rows = (rows + view.ring.start) % view.ring.slots
    return np.ravel(view.address + sum(map(offset, view.strides[1:], (rows, columns, channels))))
