"""What the target puts in the place of each default pass."""

from dataclasses import replace

from xdsl.passes import ModulePass

from ...passes.dfg import assign_layouts
from ...passes.dfg.elide_copies import ElideCopies
from ...passes.dfg.lower import Lower
from ...passes.dfg.orient import Orient
from ...passes.dfg.partition import Partition
from ...passes.dfg.plan_memory import PlanMemory
from ...passes.dfg.tile import Tile
from ...passes.lir.allocate import Allocate
from ...passes.lir.insert_waits import InsertWaits
from ...passes.lir.prefetch import FAR_AHEAD, Prefetch
from ...passes.lir.split import Split
from ...passes.target import DefaultPasses
from .passes.assign_layouts import AssignLayouts
from .passes.choose_arithmetic import ChooseArithmetic
from .passes.fuse_tables import FuseTables
from .passes.load_constants import LoadConstants
from .passes.plan import PlanOperations
from .passes.prefetch import PrefetchConstants
from .passes.select import Select
from .passes.synchronise import Synchronise


def pipeline(stage: str, default: DefaultPasses) -> list[ModulePass]:
    return [replacement for step in default for replacement in _replacements(step, default)]


def _replacements(step: ModulePass, default: DefaultPasses) -> list[ModulePass]:
    """Level 1 schedules as Vela does for performance: layer by layer, with weights buffered and
    loaded one operation ahead."""
    match step:
        case Partition():
            return [ChooseArithmetic(), replace(step, keep_islands=True)]
        case assign_layouts.AssignLayouts():
            fusion = [FuseTables()] if default.level else []
            return [Select(), *fusion, AssignLayouts()]
        case PlanMemory():
            return [replace(PlanOperations(**vars(step)), slowdown=PlanOperations.slowdown)]
        case Tile() if default.level < 2:
            return [PlanOperations(longest_cascade=0, in_place=default.level > 0)]
        case Lower():
            return [step, LoadConstants()]
        case Allocate():  # The limit is checked on the file, which may need more than the buffers.
            return [replace(step, limit=None), *_prefetch(default)]
        case InsertWaits():
            return [step, Synchronise(hold_loads=default.level > 1)]
        case Orient() | ElideCopies() | Tile() | Prefetch() | Split():
            return []
        case _:
            return [step]


def _prefetch(default: DefaultPasses) -> list[ModulePass]:
    """With a limit of 0, it uses only bytes that would be idle."""
    distance = FAR_AHEAD if default.level > 1 else 1
    limit = 0 if default.goal == "memory" else default.limit
    return [PrefetchConstants(distance, limit)] if default.level else []
