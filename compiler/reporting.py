"""What `compile` can say beside its result: each layer's cycles, the memory, and the frontier."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from hashlib import sha256

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import dfg, lir
from ..dialects.structure import container_of
from ..passes.dfg.partition import Partition
from ..passes.dfg.plan_memory import PlanMemory, Search
from ..passes.lir.emit import emit
from ..reports.frontier import Point
from ..reports.memory import analyse
from ..reports.memory_page import memory_page
from ..simulator import Simulation
from ..support.errors import NpucError
from ..support.files import PathLike
from .options import Options
from .pipelines.defaults import remaining_pipeline
from .pipelines.manager import run_passes


def _finished(module: ModuleOp, partition: Partition, options: Options) -> lir.ProgramOp:
    module = module.clone()
    run_passes(module, remaining_pipeline(module, partition, options))
    return container_of(module, lir.ProgramOp)


def layer_cycles(
    module: ModuleOp, partition: Partition, options: Options | None = None
) -> dict[str, int] | None:
    """Each layer's cycles if the module were compiled onward. None if it cannot be."""
    try:
        layers = (
            Simulation(emit(_finished(module, partition, options or Options()))).estimate().layers
        )
    except NpucError:
        return None
    cycles = Counter[str]()
    for layer in layers:
        cycles[layer.name] += layer.cycles
    return cycles


def trace_frontier(module: ModuleOp, passes: Sequence[ModulePass]) -> list[Point]:
    """A few programs from the fastest to the smallest. `module` is used up."""
    at = next((n for n, step in enumerate(passes) if isinstance(step, PlanMemory)), None)
    if at is None or not isinstance(planner := passes[at], PlanMemory):
        return []
    run_passes(module, passes[:at])
    # A limit that nothing meets shows each plan at its smallest.
    search = Search(container_of(module, dfg.ModelOp), replace(planner, goal="latency", limit=1))
    builds = [search.latency_build, *((plan, search.outcome(plan)) for plan in search.landmarks)]
    points = [
        Point(outcome.bytes, outcome.cycles, sum(x.axis is not None for x in plan.options))
        for plan, outcome in builds
        if outcome
    ]
    best: list[Point] = []
    for point in sorted(points, key=lambda x: (x.cycles, x.peak_activation_bytes)):
        best += [point] * (not best or point.peak_activation_bytes < best[-1].peak_activation_bytes)
    return best


def memory_report(
    path: PathLike,
    name: str,
    data: bytes,
    module: ModuleOp,
    partition: Partition,
    options: Options,
    frontier: list[Point],
) -> str:
    """JSON if the path ends in .json, and otherwise HTML."""
    program = _finished(module, partition, options)
    analysis = analyse(program, Simulation(emit(program), hazards=False), frontier)
    if os.fspath(path).lower().endswith(".json"):
        source = {"model_sha256": sha256(data).hexdigest(), "signature": options.signature}
        return f"{json.dumps(asdict(analysis) | source, indent=2)}\n"
    return memory_page(os.path.basename(name) or "the model", analysis)
