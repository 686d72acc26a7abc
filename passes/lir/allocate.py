"""Give every buffer an address."""

import warnings
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ...isa.views import align
from ...support.errors import NpucError, NpucWarning, unknown
from ..target import target_of
from .placement import LiveRange, height, place


@dataclass(frozen=True)
class Allocate(ModulePass):
    """Place resident buffers, then state, then working buffers by their live ranges.

    A program in which every buffer has an address already is left as it is.
    """

    name = "lir-allocate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        placed = [buffer.address is not None for buffer in ops_of(program, lir.BufferOp)]
        if all(placed):
            return
        if any(placed):
            message = "only some buffers have addresses, so all are placed afresh"
            warnings.warn(message, NpucWarning, stacklevel=1)
        allocate(program, target_of(program).machine)


def allocate(program: lir.ProgramOp, machine: Machine) -> None:
    for name, size in assign_addresses(program, machine).items():
        memory = machine.memories[name]
        if size > memory.size and not memory.elastic:
            raise NpucError(
                f"the program needs {size:,} bytes of {name}, "
                f"and {machine.name} has {memory.size:,}"
            )


def live_spans(program: lir.ProgramOp) -> dict[SSAValue, tuple[int, int]]:
    """The first and last step at which each buffer is used. A whole repeat is one step."""

    def code(when: str) -> list[list[SSAValue]]:
        parts = [part for part in ops_of(program, lir.PartOp) if part.when == when]
        return [[x for i in op.walk() for x in i.operands] for p in parts for op in p.block.ops]

    inputs = [port.buffer for port in ops_of(program, lir.InputOp)]
    outputs = [port.buffer for port in ops_of(program, lir.OutputOp)]
    spans: dict[SSAValue, tuple[int, int]] = {}
    for step, used in enumerate([*code("load"), inputs, *code("run"), outputs]):
        for value in used:
            spans[value] = spans.get(value, (step,))[0], step
    return spans


def assign_addresses(program: lir.ProgramOp, machine: Machine) -> dict[str, int]:
    """Returns the bytes that each memory needs."""
    spans = live_spans(program)
    groups: dict[str, list[lir.BufferOp]] = {}
    for buffer in ops_of(program, lir.BufferOp):
        if buffer.memory not in machine.memories:
            raise NpucError(unknown("memory", buffer.memory, machine.memories))
        groups.setdefault(buffer.memory, []).append(buffer)
    needs: dict[str, int] = {}
    for name, buffers in groups.items():
        alignment = machine.memories[name].alignment
        base = 0
        for buffer in (b for role in ("resident", "state") for b in buffers if b.role == role):
            buffer.address = base
            base += align(buffer.size, alignment)
        working = [buffer for buffer in buffers if buffer.role == "working"]
        ranges = [
            LiveRange(align(b.size, alignment), *spans.get(b.result, (0, 0))) for b in working
        ]
        offsets = place(ranges)
        for buffer, offset in zip(working, offsets, strict=True):
            buffer.address = base + offset
        needs[name] = base + height(ranges, offsets)
    return needs
