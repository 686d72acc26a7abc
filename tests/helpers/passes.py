"""Passes that a test makes from functions, for the length of a `plugins.Scope`."""

from dataclasses import dataclass

from xdsl.passes import ModulePass

from npuc import plugins
from npuc.dialects import lir
from npuc.dialects.structure import ops_of
from npuc.isa.views import align


def add_pass(name, change=lambda ctx, module: None, **declarations):
    def apply(self, ctx, op):
        change(ctx, op)

    members = {"name": name, "apply": apply, "__module__": __name__, **declarations}
    return plugins.add_pass(dataclass(frozen=True)(type(name, (ModulePass,), members)))


def allocate_without_reuse(ctx, module):
    """Every buffer gets bytes of its own, so working in place saves nothing."""
    ends = {}
    order = ("resident", "state", "working")
    for buffer in sorted(ops_of(module, lir.BufferOp), key=lambda x: order.index(x.role)):
        memory = ctx.target.machine.memories[buffer.memory]
        buffer.address = ends.get(buffer.memory, 0)
        ends[buffer.memory] = align(buffer.address + buffer.size, memory.alignment)
        if ends[buffer.memory] > memory.size and not memory.elastic:
            raise plugins.NpucError(f"{buffer.memory} is full")
