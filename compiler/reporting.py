"""The reports that `compile` writes beside its result: pictures, memory, and the frontier."""

import os
from collections import Counter
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from ..dialects import lir
from ..dialects.structure import container_of
from ..passes.dfg.plan_memory import PlanMemory
from ..passes.lir.emit import emit
from ..reports.dot import write_picture
from ..reports.frontier import Point
from ..reports.memory import memory_report
from ..reports.memory.from_ir import declared_buffers
from ..simulator import Simulation
from ..support.compilation_record import muted
from ..support.errors import NpucError, error_context
from ..support.files import PathLike, write_atomically
from .options import Options
from .pipelines.defaults import stage_of
from .pipelines.manager import PassManager
from .pipelines.pipeline import Pipeline
from .pipelines.save_temps import SaveTemps

if TYPE_CHECKING:
    from .driver import Compilation


def write_reports(
    compilation: "Compilation",
    temps: SaveTemps | None,
    output: PathLike | None,
    dot_graph: PathLike | None,
    dot_layers: str | None,
    analyze_memory: PathLike | None,
) -> None:
    """Write the reports that were asked for, on a compilation that has run."""
    module, pipeline = compilation.module, compilation.pipeline
    if temps and output:
        if stage_of(module) == "lir":
            temps.files["memory.json"] = _memory_report("memory.json", compilation, [])
        temps.write_beside(output)
    if dot_graph is not None:
        cycles = layer_cycles(module, pipeline)
        write_picture(dot_graph, module, cycles, pipeline.target.target, dot_layers)
    if analyze_memory is not None:
        with error_context(compilation.name):
            frontier = trace_frontier(compilation.read(), compilation.options)
            report = _memory_report(analyze_memory, compilation, frontier)
        write_atomically(analyze_memory, report)


def _finished(module: ModuleOp, pipeline: Pipeline) -> lir.ProgramOp:
    """A copy of a module that has come as far as the pipeline's stop, compiled to the end."""
    with muted():
        PassManager(pipeline).finish(copy := module.clone(), pipeline.stop)
    return container_of(copy, lir.ProgramOp)


def layer_cycles(module: ModuleOp, pipeline: Pipeline) -> dict[str, int] | None:
    """Each layer's cycles if the module were compiled onward. None if it cannot be."""
    try:
        layers = Simulation(emit(_finished(module, pipeline))).estimate().layers
    except NpucError:
        return None
    cycles = Counter[str]()
    for layer in layers:
        cycles[layer.name] += layer.cycles
    return cycles


@muted()
def trace_frontier(module: ModuleOp, options: Options) -> list[Point]:
    """A few programs from the fastest to the smallest. `module` is used up."""
    # A limit that nothing meets shows each plan at its smallest.
    fast, small = (
        Pipeline.build(module, replace(options, optimize_for="latency", memory_limit=limit))
        for limit in (None, 1)
    )
    points: list[Point] = []
    for pipeline in (fast, small):
        planners = ((n, x) for n, x in enumerate(pipeline.passes) if isinstance(x, PlanMemory))
        at, planner = next(planners, (0, None))
        if planner is None:
            return []
        manager = PassManager(pipeline)
        if pipeline is fast:
            manager.run(module, 0, at)
        samples = planner.samples(manager.context(module, at), module)
        points += (Point(x.working_bytes, x.cycles, cascades) for x, cascades in samples)
    best: list[Point] = []
    for point in sorted(points, key=lambda x: (x.cycles, x.peak_activation_bytes)):
        if not best or point.peak_activation_bytes < best[-1].peak_activation_bytes:
            best.append(point)
    return best


def _memory_report(path: PathLike, compilation: "Compilation", frontier: list[Point]) -> str:
    program = _finished(compilation.module, compilation.pipeline)
    simulation = Simulation(emit(program), hazards=False)
    return memory_report(
        path,
        os.path.basename(compilation.name) or "the model",
        simulation,
        frontier,
        declared_buffers(program, simulation),
        model_sha256=sha256(compilation.data).hexdigest(),
        signature=compilation.options.signature,
    )
