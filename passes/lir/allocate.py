"""Give every buffer an address."""

import logging
import operator
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.liveness import working_ranges
from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ...isa.views import align
from ...planning.placement import AllocationProblem, Allocator, height, lower_bound, placement_fault
from ...support.compilation_record import warn
from ...support.errors import NpucError
from ...support.plugins import describe, load_plugin
from ..context import PassContext

QUICK, PATIENT, THOROUGH = 30, 600, 6000
"""Rounds of the allocator's search, for a fast compilation, a small program and the smallest."""

log = logging.getLogger("npuc.placement")


class AllocatorError(NpucError):
    """An allocator crashed or gave a wrong placement. No other memory plan would fix that."""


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
    allocator: str = "default"
    """The name of the allocator that places the working buffers."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        placed = [buffer.address is not None for buffer in ops_of(program, lir.BufferOp)]
        if all(placed):
            return
        if any(placed):
            warn("only some buffers have addresses, so all are placed afresh")
        ctx = PassContext.of(ctx, op)
        limit = None if ctx.evaluating else self.limit
        plan = allocate(program, ctx.target.machine, self.rounds, limit, self.allocator)
        for name, (size, bound) in () if ctx.evaluating else plan.working.items():
            excess = f"{size / bound - 1:.1%} above" if size > bound else "at"
            log.info("%s: %s working bytes, %s the lower bound", name, f"{size:,}", excess)

    @staticmethod
    def has_run(module: ModuleOp) -> bool | None:
        placed = [buffer.address is not None for buffer in ops_of(module, lir.BufferOp)]
        return all(placed) if placed else None


class AddressPlan(NamedTuple):
    addresses: dict[lir.BufferOp, int]
    needs: dict[str, int]
    """The bytes that each memory needs."""
    working: dict[str, tuple[int, int]]
    """Of each memory with working buffers: their height, and its lower bound."""


def allocate(
    program: lir.ProgramOp,
    machine: Machine,
    rounds: int = 0,
    limit: int | None = None,
    allocator: str = Allocate.allocator,
) -> AddressPlan:
    plan = plan_addresses(program, machine, allocator, rounds, PATIENT)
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


def plan_addresses(
    program: lir.ProgramOp,
    machine: Machine,
    allocator: str = Allocate.allocator,
    rounds: int = 0,
    rounds_if_full: int = 0,
) -> AddressPlan:
    """The addresses that `allocate` would give. The program stays as it is."""
    by_memory = working_ranges(program, machine)
    buffers = [op for op in program.block.ops if isinstance(op, lir.BufferOp)]
    plan = AddressPlan({}, {}, {})
    for name in dict.fromkeys(buffer.memory for buffer in buffers):
        memory, base = machine.memories[name], 0
        for role in ("resident", "state"):
            for buffer in (x for x in buffers if x.memory == name and x.role == role):
                plan.addresses[buffer] = base
                base += align(buffer.size, memory.alignment)
        working = by_memory.get(name, {})
        ranges, capacity = tuple(working.values()), memory.size - base
        problem = AllocationProblem(ranges, memory.alignment, capacity, rounds)
        offsets, bound = _place(allocator, problem, name) if ranges else [], lower_bound(ranges)
        if bound <= capacity < height(ranges, offsets) and rounds_if_full > rounds:
            harder = problem._replace(rounds=rounds_if_full, enough=capacity)
            offsets = _place(allocator, harder, name)
        if bound:
            plan.working[name] = height(ranges, offsets), bound
        for value, offset in zip(working, offsets, strict=True):
            plan.addresses[lir.buffer_of(value)] = base + offset
        plan.needs[name] = base + height(ranges, offsets)
    return plan


def _place(name: str, problem: AllocationProblem, memory: str) -> list[int]:
    """The allocator's offsets, checked."""
    allocator = cast("Allocator", load_plugin("allocator", name))
    try:
        answer = allocator(problem)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise AllocatorError(f"the allocator {name!r} crashed: {describe(error)}") from error
    try:
        offsets = [operator.index(answer[number]) for number in range(len(answer))]
    except (TypeError, LookupError):
        message = f"the allocator {name!r} must return a list of whole numbers, not {answer!r:.60}"
        raise AllocatorError(message) from None
    if fault := placement_fault(problem.ranges, offsets, problem.alignment):
        raise AllocatorError(f"the allocator {name!r} placed {memory} wrongly: {fault}")
    return offsets
