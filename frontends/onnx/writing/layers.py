"""Operators with weights or windows, and those of other domains."""

from itertools import product
from typing import Any, get_args

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.graph.resize import Coordinates, Nearest
from ....dialects.tensors import Quant, tensor_of
from ....kernels import Array, Shape
from ....kernels.rounding import INTEGERS
from ....kernels.windows import Window
from ... import expansions
from ...expansions import in_float, is_quantized
from ...writer import Emitter, Expansion
from ..loading import onnx
from .foreign import write_foreign
from .writer import CHANNELS_FIRST, OPSET, OnnxWriter, Stored, arranged, in_order, integers


def _stored_weights(value: SSAValue) -> tuple[Array | None, Quant | None]:
    source = graph.stored_value(value)
    return graph.constant_array(source), tensor_of(source).quant


def _bias(w: OnnxWriter, op: graph.WeightedOp) -> str:
    if not op.x.quant:
        return w.real(op.bias, (0,))
    if (array := graph.constant_array(op.bias)) is None:
        raise w.lacks("a quantised layer with a computed bias")
    if (array != (narrow := array.astype(np.int32))).any():
        raise w.lacks("a bias of over 32 bits")
    return w.weights(narrow, Quant.of(expansions.bias_units(op), 0, 0), 0)


def _window(op: graph.SlidingOp | graph.PoolOp, size: Shape) -> dict[str, Any]:
    pads = *op.padding[::2], *op.padding[1::2]
    return {"kernel_shape": size, "strides": op.stride, "pads": pads}


def _convolution(w: OnnxWriter, op: graph.SlidingOp) -> None:
    groups = op.groups if isinstance(op, graph.ConvOp) else op.x.shape[3]
    order = CHANNELS_FIRST if isinstance(op, graph.ConvOp) else (3, 0, 1, 2)
    inputs = w.real(op.input, CHANNELS_FIRST), w.real(op.filter, order), _bias(w, op)
    window = _window(op, tensor_of(op.filter).shape[1:3])
    w.define(op, CHANNELS_FIRST, "Conv", *inputs, group=groups, dilations=op.dilation, **window)


def _conv_transpose(w: OnnxWriter, op: graph.ConvTransposeOp) -> Expansion | None:
    (outputs, *size, depth), (array, quant) = tensor_of(op.filter).shape, _stored_weights(op.filter)
    window, ends = Window((size[0], size[1]), op.stride, op.dilation), list[int]()
    for axis in (0, 1):
        full = (op.x.shape[axis + 1] - 1) * op.stride[axis] + window.reach(axis)
        ends.append(full - op.offset[axis] - op.size[axis])
    if any(-end >= stride for end, stride in zip(ends, op.stride, strict=True)):
        raise w.lacks("a conv_transpose that pads its result by a whole stride")
    if op.groups == 1:
        weights = w.real(op.filter, (3, 0, 1, 2))
    elif array is None:
        raise w.lacks("a grouped conv_transpose with a computed filter")
    else:
        grouped = array.reshape(op.groups, -1, *size, depth).transpose(0, 4, 1, 2, 3)
        if quant and quant.axis is not None and (outputs, depth) != (op.groups, 1):
            raise w.lacks("a grouped conv_transpose with a scale for each channel")
        weights = w.weights(grouped.reshape(op.groups * depth, -1, *size), quant, 0)
    y = w.node(
        "ConvTranspose",
        w.real(op.input, CHANNELS_FIRST),
        weights,
        _bias(w, op),
        group=op.groups,
        kernel_shape=size,
        strides=op.stride,
        dilations=op.dilation,
        pads=[*op.offset, *(max(end, 0) for end in ends)],
        output_padding=[max(-end, 0) for end in ends],
    )
    return w.finish(op, y, CHANNELS_FIRST)


def _dense(w: OnnxWriter, op: graph.DenseOp) -> None:
    """The weights follow the order in which the input lies, so that it need not move."""
    order, (array, quant) = w.order(op.input), _stored_weights(op.filter)
    if order and order[0] == 0 and array is not None and not (quant and quant.axis):
        moved = array.reshape(-1, *op.x.shape[1:]).transpose(order).reshape(array.shape)
        weights = w.weights(moved, quant, 0)
    else:
        order, weights = in_order(op.input), w.real(op.filter, (0, 1))
    x = w.real(op.input, order)
    if op.x.rank != 2:
        x = w.node("Flatten", x, role="flatten")
        x = w.dequantized(w.quantized(x, op.x.element), op.x.element) if op.x.quant else x
    w.define(op, (0, 1), "Gemm", x, weights, _bias(w, op), transB=1)


def _matmul(w: OnnxWriter, op: graph.MatMulOp) -> None:
    w.define(op, in_order(op.result), "MatMul", *(w.real(x, in_order(x)) for x in op.operands))


def _pool(w: OnnxWriter, op: graph.PoolOp) -> Expansion | None:
    if isinstance(op, graph.AveragePoolOp) and not is_quantized(op) and op.x.dtype in INTEGERS:
        raise w.lacks(f"an average_pool of plain {op.x.dtype}")
    wide = any(pad >= op.size[side // 2] for side, pad in enumerate(op.padding))
    if wide or (op.dilation != (1, 1) and isinstance(op, graph.AveragePoolOp)):
        return in_float if is_quantized(op) else expansions.by_taps
    x, dilation = w.real(op.input, CHANNELS_FIRST), None if op.dilation == (1, 1) else op.dilation
    kind = "MaxPool" if isinstance(op, graph.MaxPoolOp) else "AveragePool"
    return w.define(op, CHANNELS_FIRST, kind, x, dilations=dilation, **_window(op, op.size))


def _resize(w: OnnxWriter, op: graph.ResizeOp) -> Expansion | None:
    nearest = isinstance(op, graph.ResizeNearestOp)
    snaps = (op.nearest, *get_args(Nearest)) if isinstance(op, graph.ResizeNearestOp) else ("",)
    for coordinates, snap in product((op.coordinates, *get_args(Coordinates)), snaps):
        if coordinates == "tf_half_pixel_for_nn":  # Opset 13 has dropped it.
            continue
        mode: dict[str, Any] = {"coordinates": coordinates} | ({"nearest": snap} if snap else {})
        if not op.samples_as(**mode):
            continue
        attributes: dict[str, Any] = {"nearest_mode": snap} if nearest else {"mode": "linear"}
        attributes["coordinate_transformation_mode"] = coordinates
        codes = bool(op.params.get("truncate") and op.x.quant)
        x = (w.plain if codes else w.real)(op.input, CHANNELS_FIRST)
        sizes = integers(arranged(op.tensor.shape, CHANNELS_FIRST))
        y = w.node("Resize", x, "", "", sizes, **attributes)
        if not codes:
            return w.finish(op, y, CHANNELS_FIRST)
        w.stored[op.result] = Stored(y, CHANNELS_FIRST)
        return None
    return in_float if is_quantized(op) and not nearest else expansions.by_picking_pixels


def _lstm(w: OnnxWriter, op: graph.LstmOp) -> Expansion | None:
    stacks = [graph.constant_array(x) for x in (op.filter, op.recurrent_filter, op.bias)]
    if tensor_of(op.input).quant:
        raise w.lacks("a quantised lstm")
    if op.cell_clip or any(stack is None for stack in stacks):
        return expansions.by_steps
    filters, recurrent, bias = (
        np.concatenate([np.split(stack, 4)[gate] for gate in (0, 3, 1, 2)])[None]
        for stack in stacks
        if stack is not None
    )
    first, second = integers([0]), integers([1])
    states = [
        w.node("Unsqueeze", w.real(x, (0, 1)), first, role="state") for x in (op.hidden, op.cell)
    ]
    x, biases = w.real(op.input, (1, 0, 2)), np.hstack([bias, 0 * bias])
    inputs = [x, filters, recurrent, biases, "", *states]
    sequence, *last = w.nodes_of("LSTM", inputs, 3, hidden_size=recurrent.shape[2])
    w.stored[op.sequence] = Stored(w.node("Squeeze", sequence, second, role="sequence"), (1, 0, 2))
    for result, name in zip(op.results[1:], last, strict=True):
        w.stored[result] = Stored(w.node("Squeeze", name, first, role="state"), (0, 1))
    return None


def _custom(w: OnnxWriter, op: graph.CustomOp) -> None:
    if domain := op.kernel.name.rpartition(".")[0]:
        w.opsets.setdefault(domain, 1)
    elif not onnx.defs.has(op.kernel.name, OPSET):
        raise w.lacks(f"the custom operator {op.title}", "name it domain.OpType, or write TFLite")
    inputs = [w.plain(x, in_order(x)) for x in op.operands]
    y = w.node(op.kernel.name, *inputs, **dict(op.kernel.parameters()))
    w.stored[op.result] = Stored(y, in_order(op.result))


EMITTERS: dict[type[Operation], Emitter] = {
    graph.ConvTransposeOp: _conv_transpose,
    graph.CustomOp: _custom,
    graph.DenseOp: _dense,
    graph.ForeignOp: write_foreign,
    graph.LstmOp: _lstm,
    graph.MatMulOp: _matmul,
    graph.PoolOp: _pool,
    graph.ResizeOp: _resize,
    graph.SlidingOp: _convolution,
}
