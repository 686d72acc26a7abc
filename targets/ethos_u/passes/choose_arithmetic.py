"""Where no mode of the chip equals the source's arithmetic, take TFLite Micro's or the nearest."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....dialects import graph
from ....dialects.ops import tensors_of
from ....dialects.structure import container_of, ops_of
from ....dialects.tensors import Element, Quant, fixed_result, tensor_of
from ....kernels.rounding import NO_CLAMP
from ....passes.target import Refusal
from ....support.errors import NpucError
from ..selection import select
from ..selection.values import Refused, constant
from .select import value_of

_TFLITE_COORDINATES = ("half_pixel", "asymmetric", "align_corners")


@dataclass(frozen=True)
class ChooseArithmetic(ModulePass):
    """Change the rounding of layers that an Ethos-U cannot round as the source does.

    TFLite's layers all take TFLite Micro's arithmetic together, so that the model still equals one
    runtime. No runtime computes an ONNX model in integers alone, so there only the inexact layers
    change, each to the nearest that the chip has.
    """

    name = "ethos-u-choose-arithmetic"
    changes_values = True
    precedes = ("dfg-partition",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, graph.ModelOp)
        layers = list(inexact_layers(model))
        if any(map(differs_in_micro, layers)):
            layers += filter(differs_in_micro, ops_of(model, graph.LayerOp))
        for layer in dict.fromkeys(layers):
            with _substitute(layer) as form:
                if form and not any(map(_dry_run, form)):
                    Rewriter.replace_op(layer, form)


def refusal_of(op: graph.ComputeOp) -> Refusal | None:
    """Why the NPU takes the layer neither in its own arithmetic nor in another."""
    with _substitute(op) as form:
        other = next(filter(None, map(_dry_run, form)), None)
    if (form and not other) or not (own := _dry_run(op)):
        return None
    return (other or own).refusal


def inexact_layers(model: graph.ModelOp) -> Iterator[graph.LayerOp]:
    """Those that the NPU takes only in another arithmetic."""
    for op in list(ops_of(model, graph.LayerOp)):
        with _substitute(op) as form:
            inexact = form and _dry_run(op) and not any(map(_dry_run, form))
        if inexact:
            yield op


def differs_in_micro(op: graph.LayerOp) -> bool:
    """Whether it has LiteRT's arithmetic, where TFLite Micro has another."""
    params = op.params
    fixed = params.get("arithmetic") != "real"
    return params.get("rounding") == "away" or (fixed and _has_litert_tables(op))


def _dry_run(op: graph.ComputeOp) -> Refused | None:
    kernel, operands = op.invocation()
    values = {x: value_of(x) for x in operands if not isinstance(x, np.ndarray)}
    inputs = [constant(x) if isinstance(x, np.ndarray) else values[x] for x in operands]
    try:
        select(kernel, inputs, tensor_of(op.results[0]).spec)
    except Refused as refused:
        return refused
    return None


@contextmanager
def _substitute(op: graph.ComputeOp) -> Generator[list[graph.LayerOp]]:
    """Operators that compute the layer in integers alone. They last only if they are inserted.

    There are none if it is computed so already, or if there is no such layer in fixed point.
    """
    form: list[graph.LayerOp] = []
    if all(x.quant for x in tensors_of((*op.operands[:2], *op.results))):
        weighted = isinstance(op, graph.WeightedOp | graph.MatMulOp)
        if weighted and op.rounding == "even":
            form = [op.remake(rounding="up")]
        elif weighted and op.rounding == "away":
            wide = op.x.dtype == "int16" and tensor_of(op.operands[-1]).dtype != "int32"
            form = [op.remake(rounding="short" if wide else "double")]
        elif isinstance(op, graph.RealOp) and op.arithmetic == "real":
            form = _in_fixed_point(op)
        elif _has_litert_tables(op):
            form = [op.remake(float32_tables=True)]
    try:
        yield form if all(map(_is_valid, form)) else []
    finally:
        for part in reversed(form):
            if part.parent is None:
                part.erase()


def _has_litert_tables(op: graph.ComputeOp) -> TypeGuard[graph.SoftmaxOp]:
    return isinstance(op, graph.SoftmaxOp) and op.x.dtype == "int16" and not op.float32_tables


def _in_fixed_point(op: graph.RealOp) -> list[graph.LayerOp]:
    """An operator that cannot choose its result's scale is followed by a requantisation."""
    params: dict[str, Any] = {**op.params, "arithmetic": "fixed"}
    params |= {"float32_tables": True} if _has_litert_tables(op) else {}
    params |= {"round_once": True} if isinstance(op, graph.MeanOp) else {}
    if isinstance(op, graph.ResizeLinearOp):
        modes = ({"coordinates": name, "stepped": True} for name in _TFLITE_COORDINATES)
        mode = next((mode for mode in modes if op.samples_as(**mode)), None)
        if mode is None or op.truncate:
            return []
        params |= mode | {"factors": None}
    if isinstance(op, graph.AveragePoolOp) and op.x.element != op.tensor.element:
        return _rescaled_average(op)
    picks = op.title in ("max", "min", "reduce_max", "reduce_min")
    keeps = picks or isinstance(op, graph.PoolOp | graph.ResizeOp)
    element = op.x.element if keeps else fixed_result(op.title, op.tensor.dtype)
    clamps = not isinstance(op, graph.ResizeOp | graph.SoftmaxOp) or op.clamp == NO_CLAMP
    if element in (None, op.tensor.element) and clamps:
        return [op.assemble(op.operands, op.result_types, **params)]
    params["clamp"] = NO_CLAMP
    first = op.make(*op.operands, element=element, shape=op.tensor.shape, **params)
    rest: dict[str, Any] = {"element": op.tensor.element, "clamp": op.clamp, "layer": op.layer}
    return [first, graph.RequantizeOp.make(first.result, **rest)]


def _rescaled_average(op: graph.AveragePoolOp) -> list[graph.LayerOp]:
    """A pool in fixed point rounds to its input's scale, which is often several of its result's
    steps. A mean does not, and 16 bits make that rounding negligible."""
    ending: dict[str, Any] = {"element": op.tensor.element, "clamp": op.clamp, "layer": op.layer}
    if op.size == op.x.shape[1:3] and not any(op.padding) and op.x.dtype == op.tensor.dtype:
        return [graph.MeanOp.make(op.input, axes=(1, 2), round_once=True, **ending)]
    form, x = list[graph.LayerOp](), op.input
    if op.x.quant and op.x.dtype != "int16":
        fine = Element("int16", Quant.of(op.x.quant.scale / 128))
        form.append(graph.RequantizeOp.make(x, element=fine, layer=op.layer))
        x = form[0].result
    params: dict[str, Any] = {**op.params, "arithmetic": "fixed", "clamp": NO_CLAMP}
    pool = op.make(x, **params)
    return [*form, pool, graph.RequantizeOp.make(pool.result, **ending)]


def _is_valid(op: graph.LayerOp) -> bool:
    try:
        op.check()
    except NpucError:
        return False
    return True
