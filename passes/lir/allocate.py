"""Give every buffer an address."""

import logging
import operator
from dataclasses import dataclass, replace
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ...analysis.liveness import working_ranges
from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ...isa.views import align
from ...planning.placement.offsets import (
    AllocationProblem,
    Allocator,
    height,
    lower_bound,
    placement_fault,
)
from ...support.compilation_record import warn
from ...support.errors import NpucError, OutOfWorkingMemory
from ...support.plugins import describe, load_plugin
from ..context import PassContext, PipelineError

QUICK, PATIENT, THOROUGH = 30, 600, 6000
"""Rounds of the allocator's search, for a fast compilation, a small program and the smallest."""

log = logging.getLogger("npuc.placement")


@dataclass(frozen=True)
class Allocate(ModulePass):
    """Place resident buffers, then state, then working buffers by their live ranges.

    A buffer that nothing uses is dropped, unless it is state. A program in which every buffer has
    an address already is left as it is.
    """

    name = "lir-allocate"

    rounds: int = 0
    """Of the search past first fit. A memory that would overflow gets more."""
    limit: int | None = None
    """The most working bytes, of all memories together."""
    allocator: str = "default"
    """The name of the allocator that places the working buffers."""

    def __post_init__(self) -> None:
        load_plugin("allocator", self.allocator)  # A search would take a wrong name for a bad plan.

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        placed = [buffer.address is not None for buffer in ops_of(program, lir.BufferOp)]
        if all(placed):
            return
        if any(placed):
            warn("only some buffers have addresses, so all are placed afresh")
        for buffer in list(filter(is_trivially_dead, ops_of(program, lir.BufferOp))):
            program.block.erase_op(buffer)
        ctx = PassContext.of(ctx, op)
        options = replace(self, limit=None) if ctx.evaluating else self
        heights = allocate(program, ctx.target.machine, options)
        for name, (size, bound) in () if ctx.evaluating else heights.items():
            excess = f"{size / bound - 1:.1%} above" if size > bound else "at"
            log.info("%s: %s working bytes, %s the lower bound", name, f"{size:,}", excess)

    @staticmethod
    def has_run(module: ModuleOp) -> bool | None:
        placed = [buffer.address is not None for buffer in ops_of(module, lir.BufferOp)]
        return all(placed) if placed else None


def allocate(
    program: lir.ProgramOp, machine: Machine, options: Allocate | None = None
) -> dict[str, tuple[int, int]]:
    """Returns, for each memory with working buffers, their height and its lower bound."""
    options, by_memory = options or Allocate(), working_ranges(program, machine)
    buffers = [op for op in program.block.ops if isinstance(op, lir.BufferOp)]
    addresses: dict[lir.BufferOp, int] = {}
    bases = dict.fromkeys((buffer.memory for buffer in buffers), 0)
    for buffer in (x for role in ("resident", "state") for x in buffers if x.role == role):
        addresses[buffer] = bases[buffer.memory]
        bases[buffer.memory] += align(buffer.size, machine.memories[buffer.memory].alignment)
    heights: dict[str, tuple[int, int]] = {}
    for name, working in by_memory.items():
        ranges, memory = tuple(working.values()), machine.memories[name]
        capacity, bound = memory.size - bases[name], lower_bound(ranges)
        problem = AllocationProblem(ranges, memory.alignment, capacity, options.rounds)
        offsets = _place(options.allocator, problem, name)
        if bound <= capacity < height(ranges, offsets) and options.rounds < PATIENT:
            harder = problem._replace(rounds=PATIENT, enough=capacity)
            offsets = _place(options.allocator, harder, name)
        if bound:
            heights[name] = height(ranges, offsets), bound
        for value, offset in zip(working, offsets, strict=True):
            addresses[lir.buffer_of(value)] = bases[name] + offset
    require_within(
        machine.working_bytes({name: x for name, (x, _) in heights.items()}), options.limit
    )
    for name, base in bases.items():
        memory, size = machine.memories[name], base + heights.get(name, (0, 0))[0]
        if size > memory.size and not memory.elastic:
            raise (OutOfWorkingMemory if name == machine.npu.working else NpucError)(
                f"the program needs {size:,} bytes of {name}, "
                f"and {machine.name} has {memory.size:,}"
            )
    for buffer, address in addresses.items():
        buffer.address = address
    return heights


def require_within(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise OutOfWorkingMemory(
            f"the program needs {size:,} bytes of working memory, above the limit of {limit:,}"
        )


def _place(name: str, problem: AllocationProblem, memory: str) -> list[int]:
    """The allocator's offsets, checked."""
    allocator = cast("Allocator", load_plugin("allocator", name))
    culprit = f"{Allocate.name}: the allocator {name!r}"
    try:
        answer = allocator(problem)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise PipelineError(f"{culprit} crashed: {describe(error)}") from error
    try:
        offsets = [operator.index(answer[number]) for number in range(len(answer))]
    except (TypeError, LookupError):
        message = f"{culprit} must return a list of whole numbers, not {answer!r:.60}"
        raise PipelineError(message) from None
    if fault := placement_fault(problem.ranges, offsets, problem.alignment):
        raise PipelineError(f"{culprit} placed {memory} wrongly: {fault}")
    return offsets
