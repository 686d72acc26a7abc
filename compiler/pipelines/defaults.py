"""Which passes make each stage."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import dfg, lir
from ...dialects.structure import container_of
from ...passes import find_pass, pass_names
from ...passes.dfg.assign_layouts import AssignLayouts, has_layouts
from ...passes.dfg.batch import Batch as BatchKernels
from ...passes.dfg.elide_copies import ElideCopies
from ...passes.dfg.lower import Lower
from ...passes.dfg.merge_tables import MergeTables
from ...passes.dfg.orient import Orient
from ...passes.dfg.parallelize import Parallelize
from ...passes.dfg.partition import Partition
from ...passes.dfg.plan_memory import PlanMemory
from ...passes.dfg.schedule import Schedule
from ...passes.dfg.tile import Tile
from ...passes.graph.batch import Batch
from ...passes.graph.canonicalize import Canonicalize
from ...passes.graph.fold import Fold
from ...passes.graph.fold_affine import FoldAffine
from ...passes.graph.fuse import Fuse
from ...passes.graph.fuse_qdq import FuseQdq
from ...passes.legalize.legalize import Legalize
from ...passes.lir.allocate import PATIENT, Allocate
from ...passes.lir.insert_waits import InsertWaits
from ...passes.lir.prefetch import Prefetch
from ...passes.lir.split import Split
from ...support.compilation_record import warn
from ...support.errors import NpucError, UsageError, unknown
from ...support.plugins import DEFAULT_TARGET, describe
from ..options import DECLARED, STAGES, Options, Stage
from ..options.fe_args import FE_ARGS, find_fe_arg, parse_fe_args
from .text import configure, parse_specs


def memory_planner(options: Options) -> PlanMemory:
    planner = PlanMemory(options.optimize_for, options.memory_limit)
    return (
        replace(planner, longest_cascade=32, thorough=True)
        if options.optimize_level > 2
        else planner
    )


def _stages(partition: Partition, options: Options) -> dict[Stage, list[ModulePass]]:
    batch = [Batch(options.batch_size)] if options.batch_size else []
    legalize = Legalize(partition.target, partition.machine, options.allow_inexact)
    partition = replace(partition, threshold=options.threshold_gops_percent or partition.threshold)
    kernels = [Fold(), Fuse(), legalize, partition]
    storage = options.preferred_data_storage
    turning = [Orient(longer=True)] * (storage == "vectorized")
    by_cost = [Orient()] * (storage == "auto")
    sharing = [x for x in [Parallelize(options.dp_size, options.tp_size)] if x != Parallelize()]
    planner, limit = memory_planner(options), options.memory_limit
    optimised: dict[Stage, list[ModulePass]] = {
        "graph": [Canonicalize(), FoldAffine(), FuseQdq(), *batch],
        "dfg": [*kernels, MergeTables(), *turning, *by_cost, AssignLayouts()],
        "cdfg": [*sharing, ElideCopies(), Schedule(), planner, planner.tiler],
        "gir": [Lower(), planner.prefetcher],
        "lir": [Allocate(planner.rounds, limit), InsertWaits(), Split()],
    }
    # Where the plan is fixed, the goal `memory` prefetches only into spare bytes and places harder.
    lean = options.optimize_for == "memory"
    vendor_like: dict[Stage, list[ModulePass]] = {
        **optimised,
        "dfg": [*kernels, MergeTables(), *turning, AssignLayouts()],
        "cdfg": [*sharing, Tile()],
        "gir": [Lower(), Prefetch(1, 0 if lean else limit)],
        "lir": [Allocate(PATIENT if lean else 0, limit), InsertWaits(), Split()],
    }
    simplest: dict[Stage, list[ModulePass]] = {
        **vendor_like,
        "dfg": [*kernels, *turning, AssignLayouts()],
        "cdfg": [*sharing, Tile(resident_weights=False, overlap=False)],
        "gir": [Lower()],
    }
    stages = (simplest, vendor_like, optimised, optimised)[options.optimize_level]
    for name, value in sorted(parse_fe_args(options.fe_args).items()):
        option, before = find_fe_arg(name), dict(stages)
        if option.edit is None or value == option.default:
            continue
        try:
            for stage, passes in before.items():
                stages[stage] = option.edit(list(passes), value)
        except Exception as error:
            raise NpucError(f"the option {name} failed: {describe(error)}") from error
        if stages == before and option not in FE_ARGS:
            warn(f"the option {name} changes none of the passes")
    return stages


def stage_pipelines(options: Options) -> dict[Stage, list[ModulePass]]:
    machine = tuple(f"{path}={json.dumps(value)}" for path, value in options.machine.items())
    return _stages(Partition(options.target_npu or DEFAULT_TARGET, machine), options)


def partition_of(passes: Iterable[ModulePass]) -> Partition:
    """The pass that chooses a pipeline's target, or the default one."""
    return next((step for step in passes if isinstance(step, Partition)), Partition())


def remaining_pipeline(
    module: ModuleOp, partition: Partition, options: Options
) -> list[ModulePass]:
    """npuc's own passes from the module's stage on, for a graph with this target."""
    kept = {name: getattr(options, name) for name in (*DECLARED, "fe_args", "memory_limit")}
    options = Options(**kept)
    if stage_of(module) == "graph":
        return [step for stage in _stages(partition, options).values() for step in stage]
    return pipeline_for(module, options)


def stage_of(module: ModuleOp) -> Stage:
    match container_of(module):
        case lir.ProgramOp() as program:
            return "lir" if program.synchronised else "gir"
        case dfg.ModelOp() as model:
            return "cdfg" if model.tiled else "dfg"
        case _:
            return "graph"


def require_graph(module: ModuleOp, way_out: str) -> None:
    if (stage := stage_of(module)) != "graph":
        raise NpucError(f"it is at the {stage} stage; {way_out}")


def pipeline_for(module: ModuleOp, options: Options) -> list[ModulePass]:
    """The passes that take `module` from its stage to the one that is asked for."""
    if options.passes is not None:
        return _edited(parse_passes(options.passes), options)
    start = stage_of(module)
    first, last = STAGES.index(start), STAGES.index(options.target_ir)
    if last < first:
        raise NpucError(f"it is at the {start} stage, which comes after {options.target_ir}")
    pipelines = stage_pipelines(options)
    # A graph is canonicalised whether or not it has been. That changes nothing the second time.
    passes = list(pipelines["graph"]) if start == "graph" else []
    if options.batch_size and start == "dfg":
        passes += [BatchKernels(options.batch_size), AssignLayouts()]
    elif options.batch_size and start != "graph":
        raise NpucError(
            f"it is at the {start} stage, where its batch size is fixed; "
            "give the model, or its graph or dfg IR"
        )
    elif start == "dfg" and not has_layouts(container_of(module, dfg.ModelOp)):
        steps = pipelines["dfg"]
        passes += steps[steps.index(partition_of(steps)) + 1 :]
    for stage in STAGES[first + 1 : last + 1]:
        passes += pipelines.get(stage, [])
    return _edited(passes, options)


@dataclass(frozen=True)
class _PipelineOptions:
    target: str = DEFAULT_TARGET
    machine: tuple[str, ...] = ()


NAMED_PIPELINES: dict[str, tuple[Stage, ...]] = {
    **{f"{stage}-pipeline": (stage,) for stage in STAGES[:-1]},
    "compile-pipeline": STAGES[:-1],
}
"""Each takes the options `target` and `machine`, for the passes that have them."""


def parse_passes(text: str) -> list[ModulePass]:
    """From `pass-a,pass-b{option=1}`, in which a named pipeline stands for its passes."""
    passes: list[ModulePass] = []
    for spec in parse_specs(text):
        if spec.name in NAMED_PIPELINES:
            chosen = configure(_PipelineOptions, spec)
            stages = _stages(Partition(chosen.target, chosen.machine), Options())
            passes += [step for stage in NAMED_PIPELINES[spec.name] for step in stages[stage]]
        elif spec.name in pass_names():
            passes.append(configure(find_pass(spec.name), spec))
        else:
            raise UsageError(unknown("pass", spec.name, [*pass_names(), *NAMED_PIPELINES]))
    return passes


def members(name: str) -> list[str]:
    """The names of a named pipeline's passes, or just a pass's own."""
    return [step.name for step in parse_passes(name)] if name in NAMED_PIPELINES else [name]


def _edited(passes: list[ModulePass], options: Options) -> list[ModulePass]:
    names = [step.name for step in passes]
    insertions: dict[str, list[ModulePass]] = {}
    for name, text in options.insert_after.items():
        insertions.setdefault(members(name)[-1], []).extend(parse_passes(text))
    for name in (*options.skip_pass, *options.replace_pass, *insertions):
        if name not in names:
            raise UsageError(f"the pipeline has no pass {name!r}; it is {','.join(names)}")
    edited: list[ModulePass] = []
    for step in passes:
        if step.name in options.replace_pass:
            edited += parse_passes(options.replace_pass[step.name])
        elif step.name not in options.skip_pass:
            edited.append(step)
        edited += insertions.get(step.name, [])
    return edited
