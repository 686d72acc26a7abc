"""Resizing images."""

from typing import Any, Literal

import numpy as np
from xdsl.irdl import irdl_op_definition

from ...kernels import Array, Kernel, Shape, resize
from ...kernels.base import require, require_rank
from ...kernels.rounding import NO_CLAMP
from ..ops import param
from .base import Invocation, OneInputOp, RealOp, activation_quant

__all__ = ["ResizeLinearOp", "ResizeNearestOp", "ResizeOp"]

Coordinates = Literal[
    "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"
]
Nearest = Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


class ResizeOp(OneInputOp):
    """The result's type gives the new height and width."""

    coordinates: Coordinates = param("half_pixel")
    """Where an output pixel lies in the input, by ONNX's names."""
    factors: tuple[float, float] | None = param(None)
    """The scale factors of height and width, if they are not the ratios of the sizes."""
    stepped: bool = param(False)
    """Whether positions are multiples of a rounded step, as in TFLite, rather than quotients."""

    def infer_shape(self) -> Shape:
        require(self.results, "it needs a `shape`")
        require_rank("input", self.x.spec, 4)
        require_rank("result", self.tensor.spec, 4)
        require(all(0 < f < np.inf for f in self.factors or ()), "the factors must be positive")
        return self.x.shape[0], *self.tensor.shape[1:3], self.x.shape[3]

    def positions(self, axis: int) -> Array:
        """Source positions, in float32 as in onnxruntime: the last bit can change a pixel."""
        old, new = np.float32(self.x.shape[axis]), np.float32(self.tensor.shape[axis])
        factor = np.float32(self.factors[axis - 1]) if self.factors else new / old
        index = np.arange(new, dtype=np.float32)
        if self.stepped:
            corners = self.coordinates == "align_corners" and new > 1
            step = (old - 1) / (new - 1) if corners else old / new
            return (index + 0.5) * step - 0.5 if self.coordinates == "half_pixel" else index * step
        if self.coordinates == "tf_half_pixel_for_nn":
            return index if factor == 1 else (index + 0.5) / factor
        if new == 1 and self.coordinates != "half_pixel":
            return index
        if self.coordinates == "align_corners":
            return index * (old - 1) / (new - 1)
        return index / factor if self.coordinates == "asymmetric" else (index + 0.5) / factor - 0.5

    def snap(self, positions: Array) -> Array:
        return positions

    def samples_as(self, **params: Any) -> bool:
        """Whether a resize with only these parameters would read the same positions."""
        twin = self.assemble(self.operands, self.result_types, **params)
        own, theirs = self.sources(), twin.sources()
        twin.erase()
        return all(np.allclose(own[key], theirs[key], 0, 1e-3) for key in own)

    def sources(self) -> dict[str, Any]:
        return {
            name: tuple(self.snap(self.positions(axis)).clip(0, self.x.shape[axis] - 1).tolist())
            for axis, name in ((1, "rows"), (2, "columns"))
        }


@irdl_op_definition
class ResizeNearestOp(ResizeOp):
    """Each output pixel is one input pixel."""

    name = "graph.resize_nearest"

    nearest: Nearest = param("round_prefer_floor")

    def snap(self, positions: Array) -> Array:
        wide = positions.astype(np.float64)
        half = 0.5 if self.nearest.startswith("round") else 0
        if half and not self.stepped:  # onnxruntime takes what is this near to a half for a tie.
            half += 1e-6
        upward = self.nearest in ("ceil", "round_prefer_floor")
        return (np.ceil(wide - half) if upward else np.floor(wide + half)).astype(int)

    def invocation(self) -> Invocation:
        return Invocation(resize.ResizeNearest(**self.sources()), self.operands)


@irdl_op_definition
class ResizeLinearOp(ResizeOp, RealOp):
    """Each output pixel is interpolated between four input pixels."""

    name = "graph.resize_linear"

    truncate: bool = param(False)
    """Whether results lose their fractions, as when ONNX resizes integers."""

    def real_kernel(self, **coding: Any) -> Kernel:
        return resize.ResizeLinear(**self.sources(), truncate=self.truncate, **coding)

    def _fixed_positions(self, axis: int) -> Array:
        """For signed codes, TFLite's step has 10 fraction bits."""
        if self.x.dtype == "uint8":
            return self.positions(axis)
        old, new = self.x.shape[axis], self.tensor.shape[axis]
        less = self.coordinates == "align_corners" and new > 1
        step = (((old - less) << 10) + (new - less) // 2) // (new - less)
        start = step // 2 - 512 if self.coordinates == "half_pixel" else 0
        return (start + np.arange(new) * step) / 1024

    def fixed_invocation(self) -> Invocation:
        if not self.stepped or self.factors or self.clamp != NO_CLAMP:
            return super().fixed_invocation()
        self.require_result_element(self.input)
        activation_quant("input", self.x)
        geometry: dict[str, Any] = {}
        for axis, name in ((1, "row"), (2, "column")):
            at = self._fixed_positions(axis)
            inside = at.clip(0, self.x.shape[axis] - 1)
            geometry[f"{name}s"] = tuple(inside.tolist())
            geometry[f"{name}_shares"] = tuple((at - np.floor(inside)).tolist())
        return Invocation(resize.ResizeCodes(**geometry), self.operands)
