"""How the target changes each stage of the default pipeline."""

from dataclasses import replace

from xdsl.passes import ModulePass

from ...passes.dfg.assign_layouts import AssignLayouts
from ...passes.dfg.partition import Partition
from .passes.select import Select


def pipeline(stage: str, default: list[ModulePass]) -> list[ModulePass]:
    return [x for step in default for x in _in_dfg(step)] if stage == "dfg" else default


def _in_dfg(step: ModulePass) -> list[ModulePass]:
    """What takes the place of a default pass."""
    match step:
        case Partition():
            return [replace(step, keep_islands=True)]
        case AssignLayouts():
            return [Select(), step]
        case _:
            return [step]
