"""Options for the tuner to find: one that helps, one that lies, and one that kills its process."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass

from xdsl.passes import ModulePass

from npuc import plugins
from npuc.dialects import graph
from npuc.dialects.structure import ops_of
from npuc.passes.dfg.orient import Orient


@dataclass(frozen=True)
class Clip(ModulePass):
    name = "clip"

    def apply(self, ctx, op):
        for conv in ops_of(op, graph.ConvOp):
            conv.clamp = (0.0, 1.0)


@dataclass(frozen=True)
class DieOnce(ModulePass):
    name = "die-once"

    def apply(self, ctx, op):
        """With the null device as its marker, it dies every time."""
        marker = os.environ.get("DIE_ONCE", ".")
        with suppress(FileExistsError), open(marker, "w" if marker == os.devnull else "x"):
            os.kill(os.getpid(), signal.Signals[os.environ.get("DIE_OF", "SIGKILL")])


def add(name, make, after, **fields):
    edit = plugins.inserting(make, after=after)
    plugins.add_option(plugins.Option(name=name, default=False, doc="", edit=edit, **fields))


add("cheat", lambda _: Clip(), "graph-fuse", evidence=lambda x: f"{x.census['conv']} conv to clip")
add("die-once", lambda _: DieOnce(), "graph-fuse", objectives=("memory",))
add("turn", lambda _: Orient(longer=True), "dfg-partition", page="the turning manual")
