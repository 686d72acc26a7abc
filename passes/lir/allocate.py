"""Give every buffer an address."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ...isa.views import align
from ...planning.placement import LiveRange, height, lower_bound, place
from ...support.compilation_record import warn
from ...support.errors import NpucError, unknown
from ..target import target_of

QUICK, PATIENT, THOROUGH = 30, 600, 6000
"""Rounds of the placer's search, for a fast compilation, a small program and the smallest."""

log = logging.getLogger("npuc.placement")


@dataclass(frozen=True)
class Allocate(ModulePass):
    """Place resident buffers, then state, then working buffers by their live ranges.

    A program in which every buffer has an address already is left as it is.
    """

    name = "lir-allocate"

    rounds: int = 0
    """Of the search past first fit. A memory that would overflow gets more."""
    limit: int | None = None
    """The most working bytes, of all memories together."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        placed = [buffer.address is not None for buffer in ops_of(program, lir.BufferOp)]
        if all(placed):
            return
        if any(placed):
            warn("only some buffers have addresses, so all are placed afresh")
        plan = allocate(program, target_of(program).machine, self.rounds, self.limit)
        for name, (size, bound) in plan.working.items():
            excess = f"{size / bound - 1:.1%} above" if size > bound else "at"
            log.info("%s: %s working bytes, %s the lower bound", name, f"{size:,}", excess)


def allocate(
    program: lir.ProgramOp, machine: Machine, rounds: int = 0, limit: int | None = None
) -> "AddressPlan":
    plan = plan_addresses(program, machine, rounds, PATIENT)
    require_within(sum(size for size, _ in plan.working.values()), limit)
    for name, size in plan.needs.items():
        memory = machine.memories[name]
        if size > memory.size and not memory.elastic:
            raise NpucError(
                f"the program needs {size:,} bytes of {name}, "
                f"and {machine.name} has {memory.size:,}"
            )
    for buffer, address in plan.addresses.items():
        buffer.address = address
    return plan


def require_within(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise NpucError(
            f"the program needs {size:,} bytes of working memory, above the limit of {limit:,}"
        )


def live_spans(program: lir.ProgramOp, only: str | None = None) -> dict[SSAValue, tuple[int, int]]:
    """The first and last step at which each buffer is used. A whole repeat is one step.

    The steps are the load-time code unless `only` is `run`, the inputs, the run and the outputs.
    """

    def code(when: str) -> list[list[SSAValue]]:
        parts = [p for p in ops_of(program, lir.PartOp) if p.when == when == (only or when)]
        return [[x for i in op.walk() for x in i.operands] for p in parts for op in p.block.ops]

    inputs = [port.buffer for port in ops_of(program, lir.InputOp)]
    outputs = [port.buffer for port in ops_of(program, lir.OutputOp)]
    spans: dict[SSAValue, tuple[int, int]] = {}
    for step, used in enumerate([*code("load"), inputs, *code("run"), outputs]):
        for value in used:
            spans[value] = spans.get(value, (step,))[0], step
    return spans


class AddressPlan(NamedTuple):
    addresses: dict[lir.BufferOp, int]
    needs: dict[str, int]
    """The bytes that each memory needs."""
    working: dict[str, tuple[int, int]]
    """Of each memory with working buffers: their height, and its lower bound."""


def plan_addresses(
    program: lir.ProgramOp, machine: Machine, rounds: int = 0, rounds_if_full: int = 0
) -> AddressPlan:
    spans = live_spans(program)
    groups: dict[str, list[lir.BufferOp]] = {}
    for buffer in ops_of(program, lir.BufferOp):
        if buffer.memory not in machine.memories:
            raise NpucError(unknown("memory", buffer.memory, machine.memories))
        groups.setdefault(buffer.memory, []).append(buffer)
    plan = AddressPlan({}, {}, {})
    for name, buffers in groups.items():
        alignment = machine.memories[name].alignment
        base = 0
        for buffer in (b for role in ("resident", "state") for b in buffers if b.role == role):
            plan.addresses[buffer] = base
            base += align(buffer.size, alignment)
        working = [buffer for buffer in buffers if buffer.role == "working"]
        ranges = [
            LiveRange(align(b.size, alignment), *spans.get(b.result, (0, 0)), b.tie)
            for b in working
        ]
        offsets, bound = place(ranges, rounds), lower_bound(ranges)
        room = machine.memories[name].size - base
        if bound <= room < height(ranges, offsets) and rounds_if_full > rounds:
            offsets = place(ranges, rounds_if_full, room)
        if bound:
            plan.working[name] = height(ranges, offsets), bound
        plan.addresses.update((b, base + at) for b, at in zip(working, offsets, strict=True))
        plan.needs[name] = base + height(ranges, offsets)
    return plan
