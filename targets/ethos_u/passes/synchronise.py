"""Make the program's ordering that of the chip: one command processor, and BLOCKDEP."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.structure import container_of
from ....support.errors import NpucError
from ..chip import KERNELS_IN_FLIGHT, TRANSFERS_IN_FLIGHT
from ..machine import CPU, DMA, NPU
from ..operations import Operation
from .blockdep import blockdep
from .transfers import is_load, weights_in_flash

_IN_FLIGHT = {NPU: KERNELS_IN_FLIGHT, DMA: TRANSFERS_IN_FLIGHT}
_Lags = dict[str, int]
"""For each engine that is waited for, how many of its instructions may still be running."""
_OWN_WAITS: dict[str, _Lags] = {NPU: {DMA: TRANSFERS_IN_FLIGHT}, DMA: {NPU: KERNELS_IN_FLIGHT}}
"""The command processor stops at work for which there is no room, whatever follows it."""


@dataclass(frozen=True)
class Synchronise(ModulePass):
    """Set each operation's BLOCKDEP, and add the waits that the chip makes by itself.

    One processor issues all commands, so a wait holds up operations and transfers alike, and each
    waits if too many of the other are in flight. The CPU and the NPU take turns.
    """

    name = "ethos-u-synchronise"
    needs = ("lir-insert-waits",)

    hold_loads: bool = False
    """Whether a load waits for the operation before the last, if that reads weights from flash.
    Otherwise the load starts while the last is only queued, and slows the one that runs."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        if self.hold_loads:
            _hold_loads(program)
        _rewrite_waits(program)
        _set_blockdeps(program)


def _hold_loads(program: lir.ProgramOp) -> None:
    running = queued = False  # Whether each of the last two operations reads the flash.
    for op in (x for x in program.commands("run") if isinstance(x, lir.KernelOp)):
        if not is_load(op):
            running, queued = queued and op.engine == NPU, bool(weights_in_flash(op))
        elif running:
            wait = lir.WaitOp.assemble(engine=DMA, on=NPU, lag=1)
            Rewriter.insert_op(wait, InsertPoint.before(op))
            running = False


def _rewrite_waits(program: lir.ProgramOp) -> None:
    pending: dict[str, _Lags] = {CPU: {}, NPU: {}, DMA: {}}  # For each engine's next instruction.
    for command in program.commands("run"):
        if isinstance(command, lir.WaitOp):
            on, lag = command.on, command.lag
            if command.engine != CPU and lag < _IN_FLIGHT.get(on, 0):
                for engine in _IN_FLIGHT:
                    pending[engine][on] = min(lag, pending[engine].get(on, lag))
            Rewriter.erase_op(command)
            continue
        engine = _require_instruction(command).engine
        lags, pending[engine] = _OWN_WAITS.get(engine, {}) | pending[engine], {}
        waits = [lir.WaitOp.assemble(engine=engine, on=on, lag=lag) for on, lag in lags.items()]
        Rewriter.insert_op(waits, InsertPoint.before(command))
        for other, lags in pending.items():
            if (other == CPU) != (engine == CPU):
                lags[engine] = 0
            elif engine in lags:  # A lag counts back from where its wait will stand.
                lags[engine] += 1


def _set_blockdeps(program: lir.ProgramOp) -> None:
    running: lir.KernelOp | None = None  # The operation that the next may overlap with.
    for command in program.commands("run"):
        if isinstance(command, lir.WaitOp) and (command.on, command.lag) == (NPU, 0):
            running = None
        elif isinstance(command, lir.KernelOp) and isinstance(kernel := command.kernel, Operation):
            if (blocks := blockdep(command, running) if running else 0) != kernel.blockdep:
                command.kernel = replace(kernel, blockdep=blocks)
            running = command


def _require_instruction(command: object) -> lir.KernelOp:
    if not isinstance(command, lir.KernelOp):
        raise NpucError("the chip has no loops; run ethos-u-load-constants")
    return command
