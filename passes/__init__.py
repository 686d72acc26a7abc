"""Rewrites, by dialect. Each pass is an xDSL `ModulePass`, and can run alone in `npuc-opt`."""

from importlib import import_module

from xdsl.passes import ModulePass

from ..support.errors import NpucError, UsageError, unknown
from ..support.plugins import load_plugin, plugin_names

PASSES = {
    "graph-canonicalize": ".graph.canonicalize:Canonicalize",
    "graph-fold-affine": ".graph.fold_affine:FoldAffine",
    "graph-recognize": ".graph.recognize:Recognize",
    "graph-fuse-qdq": ".graph.fuse_qdq:FuseQdq",
    "graph-quantized-ports": ".graph.quantized_ports:QuantizedPorts",
    "graph-cache-as-state": ".graph.cache_as_state:CacheAsState",
    "graph-batch": ".graph.batch:Batch",
    "graph-fold": ".graph.fold:Fold",
    "graph-fuse": ".graph.fuse:Fuse",
    "graph-unroll-loops": ".graph.unroll_loops:UnrollLoops",
    "graph-prepare-quantize": ".quantize.prepare:Prepare",
    "graph-equalize": ".quantize.equalize:Equalize",
    "graph-quantize": ".quantize.quantize:Quantize",
    "graph-legalize": ".legalize.legalize:Legalize",
    "dfg-partition": ".dfg.partition:Partition",
    "dfg-canonicalize": ".dfg.canonicalize:Canonicalize",
    "dfg-batch": ".dfg.batch:Batch",
    "dfg-merge-tables": ".dfg.merge_tables:MergeTables",
    "dfg-orient": ".dfg.orient:Orient",
    "dfg-assign-layouts": ".dfg.assign_layouts:AssignLayouts",
    "dfg-parallelize": ".dfg.parallelize:Parallelize",
    "dfg-schedule": ".dfg.schedule:Schedule",
    "dfg-elide-copies": ".dfg.elide_copies:ElideCopies",
    "dfg-collapse-shapes": ".dfg.collapse_shapes:CollapseShapes",
    "dfg-plan-memory": ".dfg.plan_memory:PlanMemory",
    "dfg-tile": ".dfg.tile:Tile",
    "dfg-lower": ".dfg.lower:Lower",
    "lir-canonicalize": ".lir.canonicalize:Canonicalize",
    "lir-unroll": ".lir.unroll:Unroll",
    "lir-prefetch": ".lir.prefetch:Prefetch",
    "lir-pack-weights": ".lir.pack_weights:PackWeights",
    "lir-allocate": ".lir.allocate:Allocate",
    "lir-insert-waits": ".lir.insert_waits:InsertWaits",
    "lir-split": ".lir.split:Split",
}
"""Where each pass is. It is imported when it is first named."""


def pass_names() -> list[str]:
    return list(dict.fromkeys([*PASSES, *plugin_names("pass")]))


def find_pass(name: str) -> type[ModulePass]:
    if name in PASSES:
        module, _, member = PASSES[name].partition(":")
        return getattr(import_module(module, __name__), member)
    if name not in pass_names():
        raise UsageError(unknown("pass", name, pass_names()))
    plugin = load_plugin("pass", name)
    if not (isinstance(plugin, type) and issubclass(plugin, ModulePass)):
        raise NpucError(f"the pass plugin {name!r} is not a subclass of ModulePass")
    if getattr(plugin, "name", None) != name:
        raise NpucError(f"the pass plugin {name!r} must have `name = {name!r}`")
    return plugin


def changes_values(step: ModulePass | type[ModulePass]) -> bool:
    """Whether the pass declares, by `changes_values = True`, that outputs may differ after it."""
    return bool(getattr(step, "changes_values", False))
