"""How the target changes each stage of the default pipeline."""

from xdsl.passes import ModulePass


def pipeline(stage: str, default: list[ModulePass]) -> list[ModulePass]:
    return default
