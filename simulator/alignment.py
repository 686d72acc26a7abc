"""Buffers start on their memory's alignment.

A program names no buffers, only views, and a tile may start anywhere inside its tensor. So a view
that is written counts as the start of a buffer unless it continues another, along some axis.
A view with a negative stride starts at its lowest byte.
"""

from collections.abc import Sequence
from math import gcd

from ..isa.disassembler import describe_view
from ..isa.program import Program
from ..isa.strides import offset
from ..isa.views import ITEM_BYTES, View
from ..support.errors import error_context
from .faults import Fault
from .steps import Step


def check_alignment(program: Program, steps: Sequence[Step]) -> None:
    memories = program.machine.memories
    alignments = {name: memory.alignment for name, memory in memories.items()}

    def require(subject: str, view: View, alignment: int) -> None:
        if view.start % alignment and view.bytes:
            problem = f"{subject} {describe_view(view)}, which must start at a multiple of"
            raise Fault("misaligned", f"{problem} {alignment}")

    for memory, address, data in program.segments:
        view = View(memory, address, "uint8", (len(data),), (1,))
        require("constants lie in", view, alignments[memory])
    for port in (*program.inputs, *program.outputs):
        require(f"{port.name} lies in", port.view, alignments[port.view.memory])
    written = {view for step in steps for view in step.instruction.outputs if view.bytes}
    ends = {
        (view.memory, view.start + abs(offset(stride, size)))
        for view in written
        for size, stride in zip(view.shape, view.strides, strict=True)
        if stride
    }
    for step in steps:
        instruction = step.instruction
        for verb, views in (("reads", instruction.inputs), ("writes", instruction.outputs)):
            for view in views:
                alignment, start = alignments[view.memory], view.start
                anywhere = verb == "reads" or not memories[view.memory].aligned_results
                if anywhere or (view.memory, start) in ends:
                    alignment = gcd(alignment, ITEM_BYTES[view.dtype])
                if start % alignment:
                    with error_context(program.layers[instruction.layer].name):
                        require(f"{step.engine} #{step.position} {verb}", view, alignment)
