"""Trying a choice out: compile a copy of the model to its end, and time it on the simulator."""

from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import dfg, lir
from ...dialects.structure import container_of
from ...simulator import Simulation
from ..lir.allocate import QUICK, allocate
from ..lir.emit import emit
from ..lir.insert_waits import InsertWaits
from ..lir.prefetch import Prefetch
from ..lir.split import Split
from ..target import target_of
from .lower import Lower


class Outcome(NamedTuple):
    bytes: int
    """The working areas of all memories."""
    near_bytes: int
    """That of the NPU's working memory."""
    cycles: int
    cold_cycles: int
    instructions: int


def measure(
    copy: dfg.ModelOp, tiler: ModulePass, prefetcher: Prefetch, rounds: int = QUICK
) -> Outcome:
    """`copy` is used up. Raises `NpucError` if it does not compile."""
    module, context = ModuleOp([copy]), Context()
    for step in (tiler, Lower(), prefetcher):
        step.apply(context, module)
    lowered = container_of(module, lir.ProgramOp)
    allocate(lowered, target_of(lowered).machine, rounds)
    for step in (InsertWaits(), Split()):
        step.apply(context, module)
    program = emit(lowered, constants=False)
    timed = Simulation(program, hazards=False)
    cycles = timed.cycles
    areas = {footprint.memory: footprint.working for footprint in program.footprints}
    near = areas.get(program.machine.npu.working, 0)
    return Outcome(
        sum(areas.values()), near, cycles, cycles + timed.load.cycles, len(timed.run.spans)
    )
