"""The operators that a legalising rewrite proposes in place of one."""

from collections.abc import Callable, Iterator, Sequence
from math import isqrt
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.tensors import Element, Quant, tensor_of
from ...kernels import Array, Shape
from ..target import Target

Rewrite = Callable[[Any, "SpeculativeBuilder"], Iterator[SSAValue]]
"""Yields replacements for an operator's result, best first. Each must be built from scratch, as
one that the target rejects too is erased."""


class SpeculativeBuilder:
    """It builds straight into the model, before `op`, since a target's rules look at neighbours."""

    def __init__(
        self,
        op: graph.LayerOp,
        target: Target,
        inexact: bool,
        joins: dict[SSAValue, list[SSAValue]],
    ) -> None:
        self.op, self.machine, self.inexact = op, target.machine, inexact
        self.joins = joins
        """The parts of each wide tensor that has been split, for its users to pick up."""
        self.layer = op.layer

    def limit(self, kernel: str, measure: str) -> int | None:
        """The least limit that any NPU unit sets."""
        engines = (e for e in self.machine.engines.values() if e.device == "npu")
        tables = (unit.kernels or {} for engine in engines for unit in engine.units.values())
        return min(
            (t[kernel][measure] for t in tables if measure in t.get(kernel, ())), default=None
        )

    def insert(self, op: Operation) -> SSAValue:
        Rewriter.insert_op(op, InsertPoint.before(self.op))
        return op.results[0]

    def add(self, kind: type[graph.LayerOp], *operands: SSAValue, **params: Any) -> SSAValue:
        params["layer"] = self.layer
        return self.insert(kind.make(*operands, **params))

    def like(self, *operands: SSAValue, **changes: Any) -> SSAValue:
        """The operator itself, on other operands."""
        params = {**self.op.params, "element": self.op.tensor.element, **changes}
        return self.add(type(self.op), *operands, **params)

    def constant(self, array: Array, quant: Quant | None = None) -> SSAValue:
        return self.insert(graph.ConstantOp.of(np.ascontiguousarray(array), quant))

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        same = tensor_of(value).shape == tuple(shape)
        return value if same else self.add(graph.ReshapeOp, value, shape=shape)

    def slice(self, value: SSAValue, axis: int, taken: range) -> SSAValue:
        """A constant's scales are cut with it."""
        tensor, array = tensor_of(value), graph.constant_array(value)
        if taken == range(tensor.shape[axis]):
            return value
        if array is not None:
            quant, picked = tensor.quant, list(taken)
            if quant and quant.axis == axis:
                zeros = np.resize(quant.zero_points, len(quant.scales))
                quant = Quant.of(quant.scales[picked], zeros[picked], axis)
            return self.constant(array.take(picked, axis), quant)
        box = [taken if i == axis else span for i, span in enumerate(tensor.spec.whole)]
        geometry = {"start": [span.start for span in box], "step": [span.step for span in box]}
        return self.add(graph.SliceOp, value, shape=list(map(len, box)), **geometry)

    def concat(self, values: Sequence[SSAValue], axis: int) -> SSAValue:
        return values[0] if len(values) == 1 else self.add(graph.ConcatOp, *values, axis=axis)

    def pad(self, value: SSAValue, before: Shape, after: Shape) -> SSAValue:
        """With real zeros."""
        if not any((*before, *after)):
            return value
        return self.add(graph.PadOp, value, before=before, after=after, value=zero_of(value))

    def identity(self, value: SSAValue, element: Element | None = None, **params: Any) -> SSAValue:
        """A depthwise convolution by 1, which can carry padding, a clamp and a change of scale."""
        tensor = tensor_of(value)
        image = self.reshape(value, as_image(tensor.shape))
        channels = tensor_of(image).shape[3]
        weights = self.constant(np.ones((1, 1, 1, channels), tensor.dtype), Quant.of(1.0))
        bias = self.constant(np.zeros(channels, np.int32))
        y = self.add(graph.DepthwiseConvOp, image, weights, bias, element=element, **params)
        return self.reshape(y, tensor.shape)


def zero_of(value: SSAValue) -> int:
    quant = tensor_of(value).quant
    return quant.zero_point if quant else 0


def as_image(shape: Shape) -> Shape:
    """A sequence is an image of height 1, and a vector lies along the width."""
    if len(shape) == 4:
        return shape
    if len(shape) == 3:
        return shape[0], 1, *shape[1:]
    return 1, int(np.prod(shape[:-1])), int(np.prod(shape[-1:])), 1


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def runs(size: int, step: int) -> list[range]:
    return [range(start, min(start + step, size)) for start in range(0, size, step)]
