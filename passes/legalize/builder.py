"""The operators that a legalising rewrite proposes in place of one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, Quant, tensor_of
from ...isa.machine import Machine
from ...kernels import Shape


@dataclass(frozen=True)
class Legalization:
    """A rewrite for rejected layers. It is kept only if the target accepts what it produces."""

    kind: type[graph.LayerOp]
    """The operator, or the family of operators, that it is tried on."""
    rewrite: Callable[[Any, "SpeculativeBuilder"], Iterator[SSAValue]]
    """Yields replacements for the layer's result, best first. Each must be built from scratch, as
    one that the target rejects too is erased."""
    repeatable: bool = False
    """Whether it may rewrite its own output. It must then leave less to do each time."""
    types: tuple[str, ...] = ("int8", "uint8")
    """Those that the layer's input and result may have. Integers must be quantised."""


class SpeculativeBuilder(graph.GraphBuilder):
    """It builds straight into the model, before `op`, since a target's rules look at neighbours."""

    def __init__(
        self,
        op: graph.LayerOp,
        machine: Machine,
        inexact: bool,
        joins: dict[SSAValue, list[SSAValue]],
    ) -> None:
        super().__init__(op, op.layer, eager=False)
        self.op, self.machine, self.inexact = op, machine, inexact
        self.joins = joins
        """The parts of each wide tensor that has been split, for its users to pick up."""

    def limit(self, kernel: str, measure: str) -> int | None:
        """The least limit that any NPU unit sets."""
        engines = (e for e in self.machine.engines.values() if e.device == "npu")
        tables = (unit.kernels or {} for engine in engines for unit in engine.units.values())
        return min(
            (t[kernel][measure] for t in tables if measure in t.get(kernel, ())), default=None
        )

    def like(self, *operands: SSAValue, **changes: Any) -> SSAValue:
        """A copy of the rejected operator, on other operands."""
        return self.remake(self.op, *operands, **{"shape": None} | changes)

    def identity(self, value: SSAValue, element: Element | None = None, **params: Any) -> SSAValue:
        """A depthwise convolution by 1, which can carry padding, a clamp and a change of scale."""
        tensor = tensor_of(value)
        image = self.reshape(value, as_image(tensor.shape))
        channels = tensor_of(image).shape[3]
        weights = self.constant(np.ones((1, 1, 1, channels), tensor.dtype), Quant.of(1.0))
        bias = self.constant(np.zeros(channels, np.int32))
        y = self.add(graph.DepthwiseConvOp, image, weights, bias, element=element, **params)
        return self.reshape(y, tensor.shape)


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
