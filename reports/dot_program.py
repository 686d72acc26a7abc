"""The picture of `lir`: one inference, with a box of instructions for each layer.

A box for each instruction would bury the model, as one layer may have thousands.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from xdsl.ir import Operation, SSAValue

from ..dialects import lir
from ..dialects.structure import ops_of
from ..isa.strides import Blocked, pitch
from ..isa.views import View
from ..support.text import dimensions
from .dot_canvas import Canvas, layer_line, reason_lines

_MOVES = ("move", "state", "constant")
Layers = dict[lir.LayerOp, list[lir.InstructionOp]]


def draw_program(canvas: Canvas, program: lir.ProgramOp) -> None:
    instructions = [op for x in program.commands("run") for op in ops_of(x, lir.InstructionOp)]
    # Layers are numbered as they are declared, since prefetching reorders their instructions.
    layers: Layers = {layer: [] for layer in ops_of(program, lir.LayerOp)}
    for op in instructions:
        if isinstance(layer := op.source_layer.owner, lir.LayerOp):
            layers[layer].append(op)
    for port in ops_of(program, lir.PortOp):
        lines = [port.name.partition(".")[2], layer_line(port.port)]
        canvas.box(port, "port", lines, port.port, timed=False)
    _draw_layers(canvas, {layer: code for layer, code in layers.items() if code})
    _draw_buffers(canvas, program, instructions)


def _draw_layers(canvas: Canvas, layers: Layers) -> None:
    kernels = {layer.layer for layer in layers if layer.operator not in _MOVES}
    canvas.moved.update(layer.layer for layer in layers if layer.operator == "move")
    for layer, code in layers.items():
        if layer.operator in _MOVES:
            lines = [layer.operator, *_instruction_lines(code)]
            canvas.box(layer, "move", lines, layer.layer, layer.layer not in kernels)
    computing = (layer for layer in layers if layer.operator not in _MOVES)
    for _, run in groupby(computing, key=lambda layer: layer.device):
        members = list(run)
        with canvas.cluster(members[0], members[0].device):
            for layer in members:
                lines = [layer.operator, layer_line(layer.layer)]
                lines += [*_instruction_lines(layers[layer]), *reason_lines(layer.reason)]
                canvas.box(layer, "layer", lines, layer.layer, timed=True)


def _instruction_lines(code: Sequence[lir.InstructionOp]) -> list[str]:
    """For each engine and kernel, how many instructions run, and the largest result."""
    counts = Counter[tuple[str, str]]()
    largest: dict[tuple[str, str], View] = {}
    for op in code:
        key = op.engine, op.kernel.name
        counts[key] += lir.times_of(op.parent_op())
        largest[key] = max(largest.get(key, op.writes[0]), op.writes[0], key=lambda v: v.bytes)
    return [
        f"{engine}: {kernel} {dimensions(largest[engine, kernel].shape)}"
        + (f", {times:,} times" if times > 1 else "")
        for (engine, kernel), times in counts.items()
    ]


def _draw_buffers(
    canvas: Canvas, program: lir.ProgramOp, instructions: Sequence[lir.InstructionOp]
) -> None:
    """An arrow from each layer that writes a buffer to each other layer that reads it."""
    written: dict[SSAValue, dict[Operation, list[View]]] = {}
    # By buffer and reader, the writers that came first. State is read before it is written.
    reads: dict[tuple[SSAValue, Operation], set[Operation]] = {}
    for port in ops_of(program, lir.InputOp):
        written[port.buffer] = {port: [port.view]}
    for op in instructions:
        if isinstance(layer := op.source_layer.owner, Operation):
            inputs, outputs = op.accesses()
            for value, _ in inputs:
                reads[value, layer] = set(written.get(value, ()))
            for value, view in outputs:
                views = written.setdefault(value, {}).setdefault(layer, [])
                views += [view, view.at_iteration(lir.times_of(op.parent_op()) - 1)]
    for port in ops_of(program, lir.OutputOp):
        reads[port.buffer, port] = set(written.get(port.buffer, ()))
    for (value, reader), earlier in reads.items():
        buffer = lir.buffer_of(value)
        place = buffer.memory + ("" if buffer.address is None else f" at {buffer.address:#x}")
        for writer, views in written.get(value, {}).items():
            back = writer not in earlier
            if writer is not reader and (not back or buffer.role == "state"):
                tensor = f"{dimensions(_whole_shape(views))} {views[0].dtype}"
                canvas.arrow(writer, reader, [tensor, f"in {place}", "next run" * back], back)


def _whole_shape(tiles: Sequence[View]) -> list[int]:
    """The shape of the tensor that the tiles make up, from their offsets and sizes."""
    whole, origin = list(tiles[0].shape), min(tile.start for tile in tiles)
    for tile in (tile for tile in tiles if len(tile.shape) == len(whole)):
        offset = tile.start - origin
        steps = [(pitch(stride), axis, 1) for axis, stride in enumerate(tile.strides)]
        for axis, stride in enumerate(tile.strides):
            if isinstance(stride, Blocked):
                steps.append((stride.block_stride, axis, stride.size))
        ends = list(tile.shape)
        # Where two axes have the same stride, the inner one has a size of 1.
        for step, axis, indices in sorted(steps, key=lambda entry: -entry[0]):
            count, offset = divmod(offset, step) if step else (0, offset)
            ends[axis] += count * indices
        whole = list(map(max, whole, ends))
    return whole
