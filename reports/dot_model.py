"""The picture of `graph` and `dfg`: a box for each operator, and an arrow for each tensor."""

from collections.abc import Iterable
from contextlib import nullcontext
from itertools import groupby

from xdsl.ir import Operation, SSAValue

from ..dialects import dfg, graph
from ..dialects.ops import Op
from ..dialects.structure import ContainerOp, DataOp, StateBase, UpdateBase, ops_of
from ..dialects.tensors import tensor_of
from ..support.text import count, dimensions
from .dot_canvas import Canvas, layer_line, reason_lines


def draw_model(canvas: Canvas, model: ContainerOp) -> None:
    canvas.moved.update(op.layer for op in ops_of(model, dfg.MoveOp))
    _draw_boxes(canvas, model.block.ops, {op.layer for op in ops_of(model, dfg.KernelOp)})
    for op in model.walk():
        for position, value in enumerate(() if isinstance(op, dfg.YieldOp) else op.operands):
            source = dfg.definition(value).owner
            if not isinstance(source, Operation) or _is_constant(source):
                continue
            if isinstance(op, UpdateBase) and position == 0:
                canvas.arrow(op, source, ["next run"], back=True)
            else:
                canvas.arrow(source, op, _tensor_lines(value))


def _is_constant(op: object) -> bool:
    return isinstance(op, DataOp) and not isinstance(op, StateBase)


def _draw_region(canvas: Canvas, region: dfg.RegionOp, kernels: set[str]) -> None:
    ops = (op for op in region.block.ops if not _is_constant(op))
    for cascade, group in groupby(ops, lambda op: getattr(op, "cascade", None)):
        members = list(group)
        title = cascade and f"cascade of {('rows', 'columns', 'channels')[cascade[1] - 1]}"
        with canvas.cluster(members[0], region.device, title) if title else nullcontext():
            _draw_boxes(canvas, members, kernels)


def _draw_boxes(canvas: Canvas, ops: Iterable[Operation], kernels: set[str]) -> None:
    for op in ops:
        if isinstance(op, dfg.RegionOp):
            with canvas.cluster(op, op.device):
                _draw_region(canvas, op, kernels)
        elif not isinstance(op, Op):  # An operation of a plugin's dialect.
            canvas.box(op, "layer", [op.name], "", timed=False)
        elif (port := op.params.get("port")) is not None:
            # Before there are moves, only the input's box can show what bringing it in costs.
            timed = isinstance(op, graph.InputOp)
            canvas.box(op, "port", [_title(op), layer_line(port)], port, timed)
        elif isinstance(op, dfg.MoveOp):
            # A move bears the name of the layer whose result it carries, which has the cycles.
            canvas.box(op, "move", [f"move to {op.memory}"], op.layer, op.layer not in kernels)
        elif isinstance(op, dfg.ViewOp):
            canvas.box(op, "view", ["view", layer_line(op.layer)], op.layer, timed=False)
        elif not _is_constant(op) and not isinstance(op, dfg.YieldOp):
            canvas.box(op, "layer", _describe(op), op.layer, timed=bool(op.results))


def _title(op: Op) -> str:
    if isinstance(op, dfg.KernelOp):
        return op.operator or op.kernel.name
    return op.title if isinstance(op, graph.ComputeOp) else op.name.partition(".")[2]


def _describe(op: Op) -> list[str]:
    parameters = dict(op.kernel.parameters()) if isinstance(op, dfg.KernelOp) else op.params
    facts = [_title(op)]
    if constants := [tensor_of(x) for x in op.operands if _is_constant(x.owner)]:
        facts[0] += f" [{dimensions(constants[0].shape)}]"
    for key in ("size", "stride", "dilation"):
        if isinstance(parameters.get(key), tuple):
            facts.append(f"{key} {dimensions(parameters[key])}")
    lines = [", ".join(facts), layer_line(op.layer)]
    if isinstance(op, dfg.KernelOp):
        lines += [_placement(op), *reason_lines(op.reason)]
    return lines


def _placement(op: dfg.KernelOp) -> str:
    engines = f"on {', '.join(op.engines)}" if op.engines else ""
    engines += ", in place" * (op.overwrites is not None) + f", keeping {op.slots}" * bool(op.slots)
    engines += f", {len(op.joined)} of {len(op.operands)} without a copy" * bool(op.joined)
    if not any(level.tile for level in op.mapping.levels):
        return engines
    mapping, space = op.mapping, op.iteration_space
    tile, tiles = mapping.tile(space.shape), count(mapping.count(space.shape), "tile")
    terms = f", {dimensions(tile[space.output_rank :])} deep" * mapping.accumulates(space)
    return f"{tiles} of {dimensions(tile[: space.output_rank])}{terms} {engines}"


def _tensor_lines(value: SSAValue) -> list[str]:
    tensor, holder = tensor_of(value), dfg.storage(value).owner
    home = holder.memory if isinstance(holder, dfg.StoredOp) else ""
    return [f"{dimensions(tensor.shape)} {tensor.dtype}", home and f"in {home}"]
