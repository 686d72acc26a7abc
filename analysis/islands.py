"""Islands, the connected groups of NPU layers, and which of them are better left to the host."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from xdsl.ir import Operation, SSAValue

from ..dialects import graph
from ..dialects.loops import repetitions
from ..dialects.ops import tensors_of
from ..dialects.tensors import as_dtype, tensor_of
from ..isa.machine import Device, Machine
from ..isa.views import View, packed_strides
from ..kernels import Spec
from ..kernels.movement import Copy
from ..passes.target import Handover, Target
from ..planning.tiling.search import Layout
from ..simulator.costs import estimate_cost
from ..support.text import count
from .refusals import operand_specs

Calls = Mapping[graph.ComputeOp, graph.Invocation]
Island = Sequence[graph.ComputeOp]
Times = Mapping[Operation, int]
"""How often each operator of a loop runs."""


class CostlyIsland(Handover):
    """The host would finish the layer's island sooner than the NPU, counting transfers."""


class MinorIsland(Handover):
    """The layer's island has too small a share of the model's MACs."""


def layers_before(op: Operation) -> list[graph.ComputeOp]:
    return [x.owner for x in op.operands if isinstance(x.owner, graph.ComputeOp)]


def _borders_host(layers: Collection[graph.ComputeOp], on_npu: Calls) -> bool:
    """Whether any of the layers reads from a host layer, or is read by one."""
    users = (use.operation for op in layers for result in op.results for use in result.uses)
    neighbours = chain(users, *map(layers_before, layers))
    return any(isinstance(x, graph.ComputeOp) and x not in on_npu for x in neighbours)


def costly_islands(on_npu: Calls, target: Target) -> dict[graph.ComputeOp, Handover]:
    """The layers that the host would finish sooner, counting transfers, each with the figures.

    The island with the most work always stays: a small model is compiled to see it on the NPU.
    """
    machine = target.machine
    if machine.shares_working_memory or not _borders_host(on_npu, on_npu):
        return {}
    islands = _islands(on_npu)
    if len(islands) < 2:
        return {}
    times = _times(on_npu)
    on_host = [compute_cycles(island, on_npu, target, "host", times) for island in islands]
    found: dict[graph.ComputeOp, Handover] = {}
    main = max(range(len(islands)), key=lambda n: (_macs(islands[n], on_npu, times), on_host[n]))
    for number, island in enumerate(islands):
        if number == main or not _borders_host(island, on_npu):
            continue
        ports = _ports(island)
        host = on_host[number] + _transfer_cycles(ports, machine, "host", times)
        transfers = _transfer_cycles(ports, machine, "npu", times)
        npu = compute_cycles(island, on_npu, target, "npu", times) + transfers
        if host < npu:
            reason = (
                f"its island of {count(len(island), 'layer')} takes {npu:,} cycles on the NPU, "
                f"{transfers:,} of them in transfers, and {host:,} on the host"
            )
            refusal = CostlyIsland(reason, "bring its neighbours onto the NPU")
            found |= dict.fromkeys(island, refusal)
    return found


def island_shares(on_npu: Calls, every: Calls) -> list[tuple[Island, float]]:
    """Each island, with its percentage of the model's MACs. None if the model has no MACs."""
    times = _times(every)
    total = _macs(list(every), every, times)
    return [(x, 100 * _macs(x, on_npu, times) / total) for x in _islands(on_npu)] if total else []


def minor_islands(on_npu: Calls, every: Calls, percent: float) -> dict[graph.ComputeOp, Handover]:
    found: dict[graph.ComputeOp, Handover] = {}
    for island, share in island_shares(on_npu, every):
        if share < percent:
            reason = (
                f"its island of {count(len(island), 'layer')} has {share:.3g}% of the MACs, "
                f"below the threshold of {percent:g}%"
            )
            found |= dict.fromkeys(island, MinorIsland(reason, "lower threshold_gops_percent"))
    return found


def _islands(on_npu: Calls) -> list[Island]:
    """The connected components of the NPU's layers, each in the model's order."""
    sources = {op: [x for x in layers_before(op) if x in on_npu] for op in on_npu}
    # Layers that all descend from one are connected. That saves most models the import, 0.15 s.
    if sum(not before for before in sources.values()) <= 1:
        return [list(on_npu)] if on_npu else []
    import networkx as nx

    position = {op: number for number, op in enumerate(on_npu)}
    layers: nx.Graph[graph.ComputeOp] = nx.Graph()
    layers.add_nodes_from(on_npu)
    layers.add_edges_from((op, source) for op in on_npu for source in sources[op])
    return [sorted(x, key=position.__getitem__) for x in nx.connected_components(layers)]


def macs_of(op: graph.ComputeOp, invocation: graph.Invocation) -> int:
    """Of one call. `repetitions` says how often a loop makes it."""
    return invocation.kernel.count_macs(operand_specs(invocation), tensor_of(op.results[0]).spec)


def _macs(island: Island, calls: Calls, times: Times) -> int:
    return sum(macs_of(op, calls[op]) * times.get(op, 1) for op in island)


def _times(calls: Calls) -> Times:
    model = next((op.parent_op() for op in calls), None)
    return repetitions(model) if model else {}


def _view(memory: str, spec: Spec, layout: Layout = packed_strides) -> View:
    dtype = as_dtype(spec.dtype)
    return View(memory, 0, dtype, spec.shape, layout(spec.shape, dtype))


def compute_cycles(
    island: Island, calls: Calls, target: Target, device: Device, times: Times
) -> int:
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
        cycles += estimate_cost(unit, kernel, inputs, outputs).cycles * times.get(op, 1)
    return cycles


_Port = tuple[SSAValue, bool, bool]
"""A value that enters or leaves an island, whether it enters, and whether it is state."""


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


def _transfer_cycles(ports: set[_Port], machine: Machine, device: Device, times: Times) -> int:
    cycles, here = 0, machine.storage(device).working
    for value, inwards, is_state in ports:
        there = machine.state_memory if is_state else machine.host.working
        if here == there:
            continue
        maker = value.owner
        repeats = times.get(maker, 1) if isinstance(maker, graph.LayerOp | graph.LoopOp) else 1
        for engine, memory in machine.route(*((there, here) if inwards else (here, there))):
            units, view = machine.engines[engine].units, _view(memory, tensor_of(value).spec)
            cycles += (
                repeats
                * estimate_cost(
                    units.get("transfer") or units["host"], Copy(), [view], [view]
                ).cycles
            )
    return cycles
