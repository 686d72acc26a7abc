"""A systolic-array NPU that no one has built, for architecture studies."""

from xdsl.passes import ModulePass

from ...passes.dfg.collapse_shapes import CollapseShapes
from ...passes.dfg.plan_memory import PlanMemory
from ...passes.dfg.tile import Tile
from ...passes.lir.pack_weights import PackWeights
from ...passes.target import DefaultPasses, Target
from .machine import MACHINE


def pipeline(stage: str, default: DefaultPasses) -> list[ModulePass]:
    """Products become matrices before any pass plans their memory. Weights are packed last."""
    if stage == "gir":
        return [*default, PackWeights()]
    if stage != "cdfg":
        return default
    at = next(n for n, step in enumerate(default) if isinstance(step, PlanMemory | Tile))
    return [*default[:at], CollapseShapes(), *default[at:]]


GENERIC = Target(MACHINE, pipeline=pipeline)
