"""A kernel as a problem for the mapper, with the machine's costs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from ..dialects.tensors import as_dtype
from ..isa.costs.model import CostModel, Workload
from ..isa.machine import Machine, Unit
from ..isa.views import View, packed_strides
from ..kernels import Box, Kernel, Shape, Spec
from ..kernels.accumulating import sum_type
from ..kernels.movement import Copy
from ..passes.target import Target
from ..planning.mapper.geometry import exact_parts
from ..planning.mapper.problem import Energy, Link, Problem, operand_paths
from ..planning.mapper.search import least_bytes
from ..planning.tiling.mapping import IterationSpace, can_accumulate, check_route
from ..planning.tiling.search import Layout, staging_bytes
from ..simulator.costs import cycles_of, workload_cost
from ..simulator.energy import arithmetic_picojoules, byte_picojoules, static_picojoules
from ..support.errors import NpucError

_PROBE = 1 << 16


def mapping_problem(
    target: Target,
    engines: Sequence[str],
    space: IterationSpace,
    homes: Sequence[str],
    room: Mapping[str, int],
) -> Problem:
    """For the fewest cycles. `homes` are the memories of the whole inputs and of the output."""
    machine, engine = target.machine, target.machine.engines[engines[0]]
    unit, rank = engine.units[machine.unit_name(space.kernel)], space.output_rank
    paths = operand_paths(machine, engines, homes, len(space.inputs))
    places = tuple(path[-1] for path in paths)
    least = _least(unit, space)
    if places[-1] not in engine.reads:  # It could not read its partial sums.
        least = *least[:rank], *space.shape[rank:]
    key = space.kernel, tuple(space.inputs), space.outputs[0], places, target.layout

    @cache
    def compute(box: Box) -> tuple[int, Sequence[tuple[str, int]]]:
        cost = workload_cost(unit, _workload(*key, box))
        return cost.cycles, cost.traffic

    array = unit.cost.datapath()
    return Problem(
        space=space,
        machine=machine,
        engines=engines,
        paths=paths,
        room=room,
        layout=target.layout,
        least=least,
        most=space.shape,
        compute=compute,
        link=cache(partial(_link, machine)),
        lanes=sorted({array.row_lanes, array.channel_lanes, array.lanes}),
        reserves_sums=least[rank:] != space.shape[rank:] and engine.buffers is not None,
    )


def for_energy(problem: Problem) -> Problem:
    machine, space = problem.machine, problem.space
    key = space.kernel, tuple(space.inputs), space.outputs[0], ("",) * len(problem.paths)
    whole, technology = _workload(*key, packed_strides, space.whole), machine.technology
    fixed = arithmetic_picojoules(technology, whole) if technology else 0
    by_memory = {name: byte_picojoules(machine, name) for name in machine.memories}
    return replace(problem, energy=Energy(by_memory, static_picojoules(machine)[1], fixed))


def least_room(
    target: Target, engines: Sequence[str], kernel: Kernel, inputs: Sequence[Spec], output: Spec
) -> dict[str, int]:
    """What the smallest tile needs of each memory if all operands spill, unless all fits."""
    machine, space = target.machine, IterationSpace(kernel, inputs, [output])
    if not output.shape or 0 in space.shape:
        return {}
    unit = machine.engines[engines[0]].units[machine.unit_name(kernel)]

    def fit_amply(tiles: Iterable[Spec]) -> bool:
        ample = sum(2 * staging_bytes(Spec(x.shape, "int64"), target.layout, 64) for x in tiles)
        return all(x.size >= ample + 8 * x.alignment for x in machine.memories.values())

    if fit_amply([*inputs, output]):  # Finding the smallest tile's parts takes longer.
        return {}
    if fit_amply(x.spec for x in exact_parts(space, _least(unit, space))):
        return {}
    homes = [machine.npu.spill or machine.npu.working] * (len(inputs) + 1)
    return least_bytes(mapping_problem(target, engines, space, homes, {}))


def _least(unit: Unit, space: IterationSpace) -> Shape:
    """The smallest tile that the unit can compute."""
    rank = len(space.shape) if can_accumulate(unit, space) else space.output_rank
    return *map(min, space.alignment[:rank], space.shape), *space.shape[rank:]


@lru_cache(maxsize=1 << 15)
def _workload(
    kernel: Kernel,
    inputs: tuple[Spec, ...],
    output: Spec,
    places: tuple[str, ...],
    layout: Layout,
    box: Box,
) -> Workload:
    """Of the instruction for a box. It depends on no cost, so the points of a sweep share it."""
    space = IterationSpace(kernel, inputs, [output])

    def view(memory: str, part: Box, name: str) -> View:
        shape, dtype = tuple(map(len, part)), as_dtype(name)
        return View(memory, 0, dtype, shape, layout(shape, dtype))

    call, parts = space.call(box)
    operands = zip(places, parts, (*inputs, output), strict=True)
    views = [view(place, part, spec.dtype) for place, part, spec in operands if part is not None]
    if space.starts_sums(box) and space.ends_sums(box):
        return Workload.of(call, views[:-1], views[-1:])
    sums = [view(places[-1], box[: space.output_rank], sum_type(kernel, inputs))]
    reads, writes = (views[:-1], views[-1:]) if space.ends_sums(box) else (views, sums)
    return Workload.of(call, reads + sums * (not space.starts_sums(box)), writes)


def _link(machine: Machine, source: str, destination: str, dtype: str) -> Link | None:
    try:
        check_route(machine, source, destination, dtype)
    except NpucError:
        return None
    (name, _), *further = machine.route(source, destination)
    units = machine.engines[name].units
    return (
        None if further else Link(name, *_copy_costs((units.get("transfer") or units["host"]).cost))
    )


def _copy_costs(model: CostModel) -> tuple[float, float, float]:
    """The fixed cycles, those for a byte, and the burst, from two copies' costs."""

    def byte_cycles(stride: int) -> float:
        view = View("", 0, "int8", (_PROBE,), (stride,))
        return max(cycles_of(model, Workload.of(Copy(), [view], [view])).busy, 1) / _PROBE

    return model.fill + model.drain, byte_cycles(1), max(byte_cycles(2) / byte_cycles(1), 1)
