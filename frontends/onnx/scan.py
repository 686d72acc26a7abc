"""Scan, as a loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.loops import TIME
from ...dialects.ops import tensors_of
from ...dialects.tensors import tensor_of
from ...kernels.base import require
from ..reader import Unsupported, normal_axis
from ..sequences import as_sequence, discard, end_loop, flipped, with_time_at
from .loading import onnx
from .node import Node, Value

ReadGraph = Callable[[Any, Mapping[str, Value]], Sequence[Value]]
"""Converts a subgraph whose inputs have these values, and gives its outputs."""


def read_scan(node: Node, read_graph: ReadGraph) -> list[Value]:
    if node.opset < 9:
        raise Unsupported("npuc has it as defined from opset 9 on")
    builder, layer, built = node.builder, node.builder.layer, len(node.builder.ops)
    try:
        return _loop(node, read_graph)
    except Unsupported:
        discard(builder.ops, built)
        raise
    finally:
        builder.layer = layer


def _ways(node: Node, side: str, count: int) -> list[tuple[int, int]]:
    """For each scanned input or output: its axis of time, and whether it goes backwards."""
    axes, directions = (
        node.integers(f"scan_{side}_{x}") or [0] * count for x in ("axes", "directions")
    )
    fits = len(axes) == len(directions) == count
    require(fits, f"it needs an axis and a direction for each scanned {side}")
    return list(zip(axes, directions, strict=True))


def _loop(node: Node, read_graph: ReadGraph) -> list[Value]:
    builder, layer = node.builder, node.builder.layer
    body, scanned = node.lookup("body"), node.attribute("num_scan_inputs", 0)
    given, count = list(map(node.data, range(len(node.operands)))), len(node.operands) - scanned
    require(isinstance(body, onnx.GraphProto), "its body is missing")
    fits = 0 <= count < len(given) == len(body.input) and count <= len(body.output)
    require(fits, "its inputs, num_scan_inputs and its body do not fit together")
    sequences: list[SSAValue] = []
    for x, (axis, backward) in zip(given[count:], _ways(node, "input", scanned), strict=True):
        x = as_sequence(builder, x, normal_axis(axis, tensor_of(x).rank))
        sequences.append(flipped(builder, x) if backward else x)
    steps, *others = {x.shape[TIME] for x in tensors_of(sequences)}
    require(not others, "its sequences differ in length")
    start = builder.insert(graph.LoopOp.make(given[:count], sequences, steps, layer))
    inputs = {port.name: x for port, x in zip(body.input, start.results, strict=True)}
    made = [node.on(x).data() for x in read_graph(body, inputs)]
    builder.layer = layer
    ends = end_loop(builder, start, made[:count], made[count:])
    results = list[Value](ends[:count])
    for y, (axis, backward) in zip(
        ends[count:], _ways(node, "output", len(ends) - count), strict=True
    ):
        y = flipped(builder, y) if backward else y
        results.append(with_time_at(builder, y, normal_axis(axis, tensor_of(y).rank)))
    return results
