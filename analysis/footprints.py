"""How much of each memory a model takes."""

from collections import Counter

from xdsl.dialects.builtin import ModuleOp

from ..dialects import dfg, lir
from ..dialects.structure import ops_of
from ..isa.machine import Machine
from ..isa.program import Footprint
from ..isa.views import align
from ..passes.target import target_of
from ..planning.placement.offsets import lower_bound
from ..support.errors import NpucError
from .liveness import alignment_of, stored_bytes, working_ranges
from .stages import with_memories


def footprint(module: ModuleOp) -> dict[str, Footprint]:
    """The resident, state and working bytes in each memory.

    Until the buffers have addresses, `working` is the peak pressure, which no placement can beat.
    On `dfg` it counts tensors only, without the buffers that stage tiles and transfers.
    """
    model = with_memories(module, "footprint")
    machine, buffers = target_of(model).machine, list(ops_of(model, lir.BufferOp))
    if buffers and all(buffer.address is not None for buffer in buffers):
        return {x.memory: x for x in placed_footprints(buffers, machine)}
    sizes = Counter[tuple[str, str]]()
    for buffer in buffers:
        sizes[buffer.memory, buffer.role] += align(
            buffer.size, alignment_of(machine, buffer.memory)
        )
    constants = {(op.data, op.memory): op for op in ops_of(model, dfg.ConstantOp)}
    for role, ops in (("resident", constants.values()), ("state", ops_of(model, dfg.StateOp))):
        for op in ops:
            sizes[op.memory, role] += stored_bytes(op.result, machine, op.memory)
    for memory, ranges in working_ranges(model, machine).items():
        sizes[memory, "working"] = lower_bound(list(ranges.values()))
    return {
        name: Footprint(name, sizes[name, "resident"], sizes[name, "state"], sizes[name, "working"])
        for name, _ in sizes
    }


def placed_footprints(buffers: list[lir.BufferOp], machine: Machine) -> tuple[Footprint, ...]:
    ends: dict[str, dict[lir.Role, int]] = {}
    for buffer in buffers:
        address, alignment = buffer.address or 0, alignment_of(machine, buffer.memory)
        if address % alignment:
            raise NpucError(
                f"a buffer at {address:,} in {buffer.memory} is misaligned; "
                f"it must start at a multiple of {alignment}"
            )
        end = align(address + buffer.size, alignment)
        areas = ends.setdefault(buffer.memory, {"resident": 0, "state": 0, "working": 0})
        areas[buffer.role] = max(areas[buffer.role], end)
    footprints: list[Footprint] = []
    for memory, areas in ends.items():
        resident = areas["resident"]
        lasting = max(resident, areas["state"])
        working = max(areas["working"] - lasting, 0)
        footprints.append(Footprint(memory, resident, lasting - resident, working))
    return tuple(footprints)
