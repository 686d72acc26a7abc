"""The passes of each optimisation level, stage by stage."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from xdsl.passes import ModulePass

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
from ...passes.graph.recognize import Recognize
from ...passes.legalize.legalize import Legalize
from ...passes.lir.allocate import PATIENT, QUICK, THOROUGH, Allocate
from ...passes.lir.canonicalize import Canonicalize as CanonicalizeLir
from ...passes.lir.insert_waits import InsertWaits
from ...passes.lir.prefetch import FAR_AHEAD, Prefetch
from ...passes.lir.split import Split
from ..options import Options, Stage
from ..options.fe_args import MAPPING_SEARCH

if TYPE_CHECKING:
    from .defaults import TargetSpec

Stages = dict[Stage, list[ModulePass]]


class _Effort(NamedTuple):
    """Options of `dfg-tile`, `lir-prefetch` and `lir-allocate`."""

    trials: int
    distance: int
    rounds: int
    mapping_search: int = 0


_EFFORTS = {
    ("latency", False): _Effort(
        trials=1, distance=FAR_AHEAD, rounds=QUICK, mapping_search=MAPPING_SEARCH
    ),
    ("latency", True): _Effort(
        trials=6, distance=FAR_AHEAD, rounds=THOROUGH, mapping_search=20_000
    ),
    ("memory", False): _Effort(trials=0, distance=1, rounds=PATIENT),
    ("memory", True): _Effort(trials=0, distance=1, rounds=THOROUGH),
}
"""From level 2, by the goal and by whether the level is 3."""


def _level_0(target: "TargetSpec", options: Options) -> Stages:
    """The simplest program that is right."""
    rounds = PATIENT if options.optimize_for == "memory" else 0
    return {
        "graph": _graph(options),
        "dfg": [*_partition(target, options), *_orient(options), AssignLayouts()],
        "cdfg": [
            CanonicalizeDfg(),
            *_parallelize(options),
            Tile(resident_weights=False, overlap=False, goal=_tile_goal(options)),
        ],
        "gir": [Lower()],
        "lir": [CanonicalizeLir(), _allocate(options, rounds), InsertWaits(), Split()],
    }


def _level_1(target: "TargetSpec", options: Options) -> Stages:
    """The schedule of the vendors' compilers."""
    # With a limit of 0, a prefetch uses only bytes that would be idle.
    rounds, limit = (PATIENT, 0) if options.optimize_for == "memory" else (0, options.memory_limit)
    return {
        "graph": _graph(options),
        "dfg": [*_partition(target, options), MergeTables(), *_orient(options), AssignLayouts()],
        "cdfg": [CanonicalizeDfg(), *_parallelize(options), Tile(goal=_tile_goal(options))],
        "gir": [Lower(), Prefetch(1, limit)],
        "lir": [CanonicalizeLir(), _allocate(options, rounds), InsertWaits(), Split()],
    }


def _level_2_or_3(target: "TargetSpec", options: Options) -> Stages:
    """npuc's own optimisations. The two levels differ only in how long they search."""
    goal, limit, thorough = options.memory_goal, options.memory_limit, options.optimize_level == 3
    effort = _EFFORTS[goal, thorough]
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
            PlanMemory(goal, limit, longest_cascade=32 if thorough else 14, thorough=thorough),
            Tile(
                trials=effort.trials,
                limit=limit,
                mapping_search=effort.mapping_search,
                goal=_tile_goal(options),
            ),
        ],
        "gir": [Lower(), Prefetch(effort.distance, limit)],
        "lir": [
            CanonicalizeLir(),
            _allocate(options, max(effort.rounds, PATIENT if limit else 0)),
            InsertWaits(),
            Split(),
        ],
    }


LEVELS = (_level_0, _level_1, _level_2_or_3, _level_2_or_3)


def for_latency(passes: Sequence[ModulePass]) -> list[ModulePass]:
    """The same passes, with the options that the goal `latency` gives them, and no limit."""
    effort = _EFFORTS["latency", any(isinstance(x, PlanMemory) and x.thorough for x in passes)]
    changes: dict[type, dict[str, object]] = {
        PlanMemory: {"goal": "latency"},
        Tile: {"trials": effort.trials, "mapping_search": effort.mapping_search},
        Prefetch: {"distance": effort.distance},
        Allocate: {"rounds": effort.rounds},
    }
    kinds = (next((kind for kind in changes if isinstance(x, kind)), None) for x in passes)
    pairs = zip(passes, kinds, strict=True)
    return [replace(x, **changes[kind], limit=None) if kind else x for x, kind in pairs]


def _tile_goal(options: Options) -> Literal["latency", "energy"]:
    return "energy" if options.optimize_for == "energy" else "latency"


def _graph(options: Options) -> list[ModulePass]:
    batch = [Batch(options.batch_size)] if options.batch_size else []
    return [Canonicalize(), FoldAffine(), Recognize(), FuseQdq(), *batch]


def _partition(target: "TargetSpec", options: Options) -> list[ModulePass]:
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
