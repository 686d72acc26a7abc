"""Rewrites, by dialect. Each pass is an xDSL `ModulePass`, and can run alone in `npuc-opt`."""

from importlib import import_module

from xdsl.passes import ModulePass

from ..support.errors import UsageError, unknown

PASSES = {
    "graph-canonicalize": ".graph.canonicalize:Canonicalize",
    "graph-fold-affine": ".graph.fold_affine:FoldAffine",
    "graph-fuse-qdq": ".graph.fuse_qdq:FuseQdq",
    "graph-batch": ".graph.batch:Batch",
    "graph-fold": ".graph.fold:Fold",
    "graph-fuse": ".graph.fuse:Fuse",
    "dfg-partition": ".dfg.partition:Partition",
    "dfg-batch": ".dfg.batch:Batch",
    "dfg-assign-layouts": ".dfg.assign_layouts:AssignLayouts",
    "dfg-schedule": ".dfg.schedule:Schedule",
    "dfg-tile": ".dfg.tile:Tile",
    "dfg-lower": ".dfg.lower:Lower",
    "lir-allocate": ".lir.allocate:Allocate",
    "lir-insert-waits": ".lir.insert_waits:InsertWaits",
}
"""Where each pass is. It is imported when it is first named."""


def find_pass(name: str) -> type[ModulePass]:
    if name not in PASSES:
        raise UsageError(unknown("pass", name, PASSES))
    module, _, member = PASSES[name].partition(":")
    return getattr(import_module(module, __name__), member)
