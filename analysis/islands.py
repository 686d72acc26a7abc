"""Finding the groups of NPU layers that are not worth the journey of their data."""

from collections.abc import Iterator, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from ..dialects import graph
from ..dialects.ops import tensors_of
from ..dialects.tensors import as_dtype, tensor_of
from ..isa.machine import Device, Machine
from ..isa.views import View, packed_strides
from ..kernels import Spec
from ..kernels.movement import Copy
from ..passes.target import Handover, Target
from ..planning.tiling import Layout
from ..simulator.costs import estimate_cost
from ..support.text import count
from .refusals import operand_specs

Calls = Mapping[graph.ComputeOp, graph.Invocation]
Island = Sequence[graph.ComputeOp]


def layers_before(op: Operation) -> list[graph.ComputeOp]:
    return [x.owner for x in op.operands if isinstance(x.owner, graph.ComputeOp)]


def _neighbours(op: Operation) -> list[graph.ComputeOp]:
    users = (use.operation for result in op.results for use in result.uses)
    return layers_before(op) + [user for user in users if isinstance(user, graph.ComputeOp)]


def costly_islands(on_npu: Calls, target: Target) -> dict[graph.ComputeOp, Handover]:
    """The layers that the host would finish sooner, counting transfers, each with the figures.

    The island with the most work always stays: a small model is compiled to see it on the NPU.
    """
    machine = target.machine
    if machine.shares_working_memory:
        return {}
    islands = list(_islands(on_npu))
    if len(islands) < 2:
        return {}
    on_host = [compute_cycles(island, on_npu, target, "host") for island in islands]
    found: dict[graph.ComputeOp, Handover] = {}
    main = max(range(len(islands)), key=lambda n: (_macs(islands[n], on_npu), on_host[n]))
    for number, island in enumerate(islands):
        if number == main or all(other in on_npu for op in island for other in _neighbours(op)):
            continue
        ports = _ports(island)
        host = on_host[number] + _transfer_cycles(ports, machine, "host")
        transfers = _transfer_cycles(ports, machine, "npu")
        npu = compute_cycles(island, on_npu, target, "npu") + transfers
        if host < npu:
            reason = (
                f"its island of {count(len(island), 'layer')} takes {npu:,} cycles on the NPU, "
                f"{transfers:,} of them in transfers, and {host:,} on the host"
            )
            found |= dict.fromkeys(island, Handover(reason, "bring its neighbours onto the NPU"))
    return found


def island_shares(on_npu: Calls, every: Calls) -> list[tuple[Island, float]]:
    """Each island, with its percentage of the model's MACs. None if the model has no MACs."""
    total = _macs(list(every), every)
    return [(x, 100 * _macs(x, on_npu) / total) for x in _islands(on_npu)] if total else []


def minor_islands(on_npu: Calls, every: Calls, percent: float) -> dict[graph.ComputeOp, Handover]:
    found: dict[graph.ComputeOp, Handover] = {}
    for island, share in island_shares(on_npu, every):
        if share < percent:
            reason = (
                f"its island of {count(len(island), 'layer')} has {share:.3g}% of the MACs, "
                f"below the threshold of {percent:g}%"
            )
            found |= dict.fromkeys(island, Handover(reason, "lower threshold_gops_percent"))
    return found


def _islands(on_npu: Calls) -> Iterator[Island]:
    seen: set[graph.ComputeOp] = set()
    for first in on_npu:
        if first in seen:
            continue
        seen.add(first)
        island = [first]
        for op in island:
            fresh = dict.fromkeys(x for x in _neighbours(op) if x in on_npu and x not in seen)
            seen.update(fresh)
            island += fresh
        yield island


def macs_of(op: graph.ComputeOp, invocation: graph.Invocation) -> int:
    output = tensor_of(op.results[0]).spec
    return invocation.kernel.work(operand_specs(invocation), output).macs(output.size)


def _macs(island: Island, calls: Calls) -> int:
    return sum(macs_of(op, calls[op]) for op in island)


def _view(memory: str, spec: Spec, layout: Layout = packed_strides) -> View:
    dtype = as_dtype(spec.dtype)
    return View(memory, 0, dtype, spec.shape, layout(spec.shape, dtype))


def compute_cycles(island: Island, calls: Calls, target: Target, device: Device) -> int:
    machine, cycles = target.machine, 0
    memory = machine.storage(device).working
    layout = target.layout if device == "npu" else packed_strides
    for op in island:
        kernel = calls[op].kernel
        if isinstance(kernel, Copy):
            continue  # It mostly becomes a view.
        name = machine.unit_name(kernel, device)
        unit = machine.engines[machine.workers(device, name, kernel.name)[0]].units[name]
        inputs = [_view(memory, spec, layout) for spec in operand_specs(calls[op])]
        outputs = [_view(memory, tensor.spec, layout) for tensor in tensors_of(op.results)]
        cycles += estimate_cost(unit, kernel, inputs, outputs).cycles
    return cycles


_Port = tuple[SSAValue, bool, bool]
"""A value that crosses an island's shore, whether inwards, and whether from or to a state."""


def _ports(island: Island) -> set[_Port]:
    inside = set(island)
    ports: set[_Port] = set()
    for op in island:
        for value in op.operands:
            if value.owner not in inside and not isinstance(value.owner, graph.ConstantOp):
                ports.add((value, True, isinstance(value.owner, graph.StateOp)))
        for value in op.results:
            users = (use.operation for use in value.uses if use.operation not in inside)
            ports.update((value, False, isinstance(user, graph.UpdateOp)) for user in users)
    return ports


def _transfer_cycles(ports: set[_Port], machine: Machine, device: Device) -> int:
    cycles, here = 0, machine.storage(device).working
    for value, inwards, is_state in ports:
        there = machine.state_memory if is_state else machine.host.working
        if here == there:
            continue
        for engine, memory in machine.route(*((there, here) if inwards else (here, there))):
            units, view = machine.engines[engine].units, _view(memory, tensor_of(value).spec)
            cycles += estimate_cost(
                units.get("transfer") or units["host"], Copy(), [view], [view]
            ).cycles
    return cycles
