"""Estimates of the memory that a program will need once its buffers have addresses."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ..dialects import lir
from ..dialects.structure import container_of, ops_of
from ..isa.machine import Machine
from ..isa.views import align
from ..passes.target import target_of
from ..planning.placement.offsets import height, place
from ..support.errors import NpucError
from .liveness import layer_name, pressure, working_ranges


class Area(NamedTuple):
    working: int
    total: int
    """With the constants and the state."""
    worst_case: int
    """The total if no bytes were reused, which suffices for any allocator."""


def first_fit(module: ModuleOp) -> dict[str, Area]:
    """By memory, with the working buffers placed first fit. An allocator may do better or worse."""
    program = container_of(module, lir.ProgramOp)
    machine = target_of(program).machine
    by_memory, areas = working_ranges(program, machine), dict[str, Area]()
    for name in machine.memories:
        fixed = lasting_bytes(program, machine, name)
        ranges = list(by_memory.get(name, {}).values())
        working = height(ranges, place(ranges))
        areas[name] = Area(working, fixed + working, fixed + sum(x.size for x in ranges))
    return areas


def lasting_bytes(program: lir.ProgramOp, machine: Machine, memory: str) -> int:
    """Of the constants and the state in a memory."""
    buffers = (x for x in program.block.ops if isinstance(x, lir.BufferOp) and x.memory == memory)
    alignment = machine.memories[memory].alignment
    return sum(align(x.size, alignment) for x in buffers if x.role != "working")


def check_pressure(module: ModuleOp) -> None:
    """Raise `NpucError` if more bytes are live than the NPU's working memory holds.

    Only where tensors can spill. Elsewhere a model may be too large for any pass.
    """
    program = container_of(module, lir.ProgramOp)
    machine = target_of(program).machine
    name, memory = machine.npu.working, machine.memories[machine.npu.working]
    if machine.npu.spill and not memory.elastic and (live := pressure(module).get(name)):
        peak = max(live, key=live.__getitem__)
        size = live[peak] + lasting_bytes(program, machine, name)
        if size > memory.size:
            layer = next(map(layer_name, ops_of(peak, lir.InstructionOp)), "a port")
            raise NpucError(
                f"{layer}: {size:,} bytes are live in {name}, which has {memory.size:,}"
            )
