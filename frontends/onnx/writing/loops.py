"""A loop as a Scan. Quantised, it carries codes, and its body holds the QDQ groups."""

from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.loops import TIME, Loop
from ....dialects.tensors import tensor_of
from ...writer import Emitter
from ..loading import onnx, type_code
from .type_promotion import promote_types
from .writer import OnnxWriter, Stored, in_order


def _declared(name: str, value: SSAValue) -> Any:
    tensor = tensor_of(value)
    return onnx.helper.make_tensor_value_info(name, type_code(tensor.dtype), tensor.shape)


def _body(w: OnnxWriter, loop: Loop) -> Any:
    layer, deferred = w.layer, len(w.later)
    with w.subgraph():
        for value in loop.start.results:
            w.stored[value] = Stored(w.names.fresh(f"{layer}/step"), in_order(value))
        inputs = [_declared(w.stored[value].name, value) for value in loop.start.results]
        w.write_each(loop.body)
        if len(w.later) > deferred:
            raise w.lacks("a loop with an operator of a later opset")
        w.layer = layer
        # Each output needs a node of its own in the body, even if it repeats another or an input.
        outputs = [
            _declared(w.node("Identity", w.plain(value, in_order(value)), role="next"), value)
            for value in loop.end.operands
        ]
        promote_types(w)
        w.layer = layer
        return onnx.helper.make_graph(w.nodes, w.names.fresh(f"{layer}/body"), inputs, outputs)


def _scan(w: OnnxWriter, loop: Loop) -> None:
    start, end = loop.start, loop.end
    inputs = [w.plain(value, in_order(value)) for value in start.operands]
    scanned, stacked = (len(op.operands) - op.states for op in (start, end))
    body = _body(w, loop)
    if not scanned:  # A Scan takes its number of steps from a sequence.
        inputs.append(w.constant(np.zeros((1, start.steps), np.bool_)))
        unread = w.names.fresh(f"{w.layer}/step"), type_code("bool"), [1]
        body.input.append(onnx.helper.make_tensor_value_info(*unread))
        scanned = 1
    names = w.nodes_of(
        "Scan",
        inputs,
        len(end.results),
        body=body,
        num_scan_inputs=scanned,
        scan_input_axes=[TIME] * scanned,
        scan_output_axes=[TIME] * stacked or None,
    )
    w.stored.update(
        (x, Stored(name, in_order(x))) for x, name in zip(end.results, names, strict=True)
    )


EMITTERS: dict[type[Operation], Emitter] = {graph.LoopOp: _scan}
