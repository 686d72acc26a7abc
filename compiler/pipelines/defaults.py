"""The default passes of each stage, and the named pipelines that stand for them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import dfg, lir
from ...dialects.structure import TargetedOp, container_of
from ...passes import find_pass, pass_names
from ...passes.dfg.assign_layouts import AssignLayouts
from ...passes.dfg.canonicalize import Canonicalize as CanonicalizeDfg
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
from ...passes.lir.allocate import PATIENT, QUICK, THOROUGH, Allocate
from ...passes.lir.canonicalize import Canonicalize as CanonicalizeLir
from ...passes.lir.insert_waits import InsertWaits
from ...passes.lir.prefetch import FAR_AHEAD, Prefetch
from ...passes.lir.split import Split
from ...passes.target import Target, configured_target
from ...support.compilation_record import warn
from ...support.errors import NpucError, UsageError, unknown
from ...support.plugins import DEFAULT_TARGET, describe
from ..options import STAGES, Options, Stage
from ..options.fe_args import FE_ARGS, find_fe_arg, parse_fe_args
from .text import configure, parse_specs

Stages = dict[Stage, list[ModulePass]]
Group = tuple[Stage | None, list[ModulePass]]
"""The passes of a stage, or a single pass with None."""


@dataclass(frozen=True)
class TargetSpec:
    """A target as passes name it: the options `target` and `machine` of `dfg-partition`."""

    target: str = DEFAULT_TARGET
    machine: tuple[str, ...] = ()

    @staticmethod
    def of(name: str | None, overrides: Mapping[str, object]) -> "TargetSpec":
        settings = tuple(f"{path}={json.dumps(value)}" for path, value in overrides.items())
        return TargetSpec(name or DEFAULT_TARGET, settings)

    @staticmethod
    def find(module: ModuleOp | None, passes: Iterable[ModulePass] = ()) -> "TargetSpec | None":
        """The module's own, or else the one that these passes will partition it for."""
        if module and isinstance(model := module.body.block.first_op, TargetedOp):
            return TargetSpec.of(model.target, dict(model.machine))
        partitions = (step for step in passes if isinstance(step, Partition))
        return next((TargetSpec(step.target, step.machine) for step in partitions), None)

    def load(self) -> Target:
        return configured_target(self.target, self.machine)[0]


def _level_0(target: TargetSpec, options: Options) -> Stages:
    """The simplest program that is right."""
    rounds = PATIENT if options.optimize_for == "memory" else 0
    return {
        "graph": _graph(options),
        "dfg": [*_partition(target, options), *_orient(options), AssignLayouts()],
        "cdfg": [
            CanonicalizeDfg(),
            *_parallelize(options),
            Tile(resident_weights=False, overlap=False),
        ],
        "gir": [Lower()],
        "lir": [CanonicalizeLir(), _allocate(options, rounds), InsertWaits(), Split()],
    }


def _level_1(target: TargetSpec, options: Options) -> Stages:
    """The schedule of the vendors' compilers."""
    # With a limit of 0, a prefetch uses only bytes that would be idle.
    rounds, limit = (PATIENT, 0) if options.optimize_for == "memory" else (0, options.memory_limit)
    return {
        "graph": _graph(options),
        "dfg": [*_partition(target, options), MergeTables(), *_orient(options), AssignLayouts()],
        "cdfg": [CanonicalizeDfg(), *_parallelize(options), Tile()],
        "gir": [Lower(), Prefetch(1, limit)],
        "lir": [CanonicalizeLir(), _allocate(options, rounds), InsertWaits(), Split()],
    }


class _Effort(NamedTuple):
    longest_cascade: int
    thorough: bool
    tiling_trials: int
    prefetch_distance: int
    allocation_rounds: int


_EFFORTS = {
    (2, "latency"): _Effort(14, False, 1, FAR_AHEAD, QUICK),
    (2, "memory"): _Effort(14, False, 0, 1, PATIENT),
    (3, "latency"): _Effort(32, True, 6, FAR_AHEAD, THOROUGH),
    (3, "memory"): _Effort(32, True, 0, 1, THOROUGH),
}


def _level_2_or_3(target: TargetSpec, options: Options) -> Stages:
    """npuc's own optimisations. The two levels differ only in how long they search."""
    goal, limit = options.optimize_for, options.memory_limit
    cascade, thorough, trials, distance, rounds = _EFFORTS[options.optimize_level, goal]
    return {
        "graph": _graph(options),
        "dfg": [
            *_partition(target, options),
            MergeTables(),
            *_orient(options, auto=Orient()),
            AssignLayouts(),
        ],
        "cdfg": [
            CanonicalizeDfg(),
            *_parallelize(options),
            ElideCopies(),
            Schedule(),
            PlanMemory(goal, limit, longest_cascade=cascade, thorough=thorough),
            Tile(trials=trials, limit=limit),
        ],
        "gir": [Lower(), Prefetch(distance, limit)],
        "lir": [
            CanonicalizeLir(),
            _allocate(options, max(rounds, PATIENT if limit else 0)),
            InsertWaits(),
            Split(),
        ],
    }


_LEVELS = (_level_0, _level_1, _level_2_or_3, _level_2_or_3)


def _graph(options: Options) -> list[ModulePass]:
    batch = [Batch(options.batch_size)] if options.batch_size else []
    return [Canonicalize(), FoldAffine(), FuseQdq(), *batch]


def _partition(target: TargetSpec, options: Options) -> list[ModulePass]:
    return [
        Fold(),
        Fuse(),
        Legalize(target.target, target.machine, options.allow_inexact),
        Partition(target.target, target.machine, threshold=options.threshold_gops_percent),
    ]


def _orient(options: Options, auto: Orient | None = None) -> list[ModulePass]:
    step = {"vectorized": Orient(longer=True), "auto": auto}.get(options.preferred_data_storage)
    return [step] if step else []


def _parallelize(options: Options) -> list[ModulePass]:
    step = Parallelize(options.dp_size, options.tp_size)
    return [] if step == Parallelize() else [step]


def _allocate(options: Options, rounds: int) -> Allocate:
    return Allocate(rounds, options.memory_limit, options.allocator or Allocate.allocator)


def default_pipeline(target: TargetSpec, options: Options) -> Stages:
    """The level's passes, as the target and then `fe_args` change them."""
    pipeline, stages = target.load().pipeline, _LEVELS[options.optimize_level](target, options)
    for stage, default in stages.items():
        try:
            stages[stage] = [step for item in pipeline(stage, default) for step in _passes(item)]
        except Exception as error:
            cause = error if isinstance(error, NpucError) else describe(error)
            raise NpucError(f"the {stage} pipeline of {target.target} failed: {cause}") from error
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


def _passes(item: object) -> list[ModulePass]:
    if isinstance(item, str):
        return [configure(find_pass(spec.name), spec) for spec in parse_specs(item)]
    if not isinstance(item, ModulePass):
        raise NpucError(f"{item!r:.60} is neither an instance of a pass nor a pass's text")
    return [item]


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


NAMED_PIPELINES: dict[str, tuple[Stage, ...]] = {
    **{f"{stage}-pipeline": (stage,) for stage in STAGES[:-1]},
    "compile-pipeline": STAGES[:-1],
}
"""Each takes the options of `TargetSpec`."""


def parse_groups(text: str, target: TargetSpec | None = None) -> list[Group]:
    """The text's single passes, and each stage of its named pipelines.

    All named pipelines are for the target that the text partitions for. Otherwise they are for
    `target`, and without that each for its own.
    """
    specs, groups = parse_specs(text), list[Group]()
    for spec in specs:
        if spec.name == Partition.name:
            target = TargetSpec.find(None, [configure(Partition, spec)])
        elif "dfg" in NAMED_PIPELINES.get(spec.name, ()) and (spec.parameters or not target):
            target = configure(TargetSpec, spec)
    for spec in specs:
        if spec.name in NAMED_PIPELINES:
            own = configure(TargetSpec, spec)
            stages = default_pipeline(target or own, Options())
            groups.extend((stage, stages[stage]) for stage in NAMED_PIPELINES[spec.name])
        elif spec.name in pass_names():
            groups.append((None, [configure(find_pass(spec.name), spec)]))
        else:
            raise UsageError(unknown("pass", spec.name, [*pass_names(), *NAMED_PIPELINES]))
    return groups


def parse_passes(text: str, target: TargetSpec | None = None) -> list[ModulePass]:
    """From `pass-a,pass-b{option=1}`, in which a named pipeline stands for its passes."""
    return [step for _, passes in parse_groups(text, target) for step in passes]


def members(name: str, target: TargetSpec | None = None) -> list[str]:
    """The names of a named pipeline's passes, or just a pass's own."""
    return [step.name for step in parse_passes(name, target)] if name in NAMED_PIPELINES else [name]
