"""Dynamic-range layers: 8-bit weights, and a float input that is quantised as it arrives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .base import Array, Kernel, Spec, Work, require_spec
from .convolution import Conv, Dense, DepthwiseConv, Weighted
from .rounding import NO_CLAMP, Clamp, require_32_bits, round_away, saturate
from .windows import Padding, Pair

Ranging = Literal["symmetric", "asymmetric"]


def _quantize_sample(x: Array, ranging: Ranging) -> tuple[Array, np.float32]:
    """The int8 codes less their zero point, and their scale."""
    low, high = min(float(x.min()), 0.0), max(float(x.max()), 0.0)
    if low == high:
        return np.zeros_like(x), np.float32(1)
    if ranging == "symmetric":
        reach = np.float32(max(-low, high))
        return round_away(x * (127 / reach)).clip(-127, 127), reach / 127
    scale = float(np.float32(high - low)) / 255
    nearer_low = 128 + abs(low / scale) < 127 + abs(high / scale)
    exact = -128 - low / scale if nearer_low else 127 - high / scale
    zero = np.float32(round_away(np.array(exact)).clip(-128, 127))
    codes = round_away(zero + x * (1 / np.float32(scale))).clip(-128, 127)
    return codes - zero, np.float32(scale)


@dataclass(frozen=True, kw_only=True)
class Hybrid(Kernel):
    """Takes an input, int8 weights, a bias and the weights' scales. Each sample has its own range.

    The float operations keep TFLite's order, as a last bit can move a code of the next layer.
    """

    name = "hybrid"
    unit = "host"
    arity = 4

    operator: Literal["conv", "depthwise_conv", "dense"]
    ranging: Ranging
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)
    groups: int = 1
    clamp: Clamp = NO_CLAMP

    def _sums(self) -> Weighted:
        stride, dilation, padding = self.stride, self.dilation, self.padding
        if self.operator == "conv":
            return Conv(stride=stride, dilation=dilation, padding=padding, groups=self.groups)
        if self.operator == "depthwise_conv":
            return DepthwiseConv(stride=stride, dilation=dilation, padding=padding)
        return Dense()

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        x, weights, bias, scales = inputs
        require_spec("filter", weights, weights.shape, "int8")
        self._sums().check([x, Spec(weights.shape, "float32"), bias], output)
        require_spec("scale table", scales, (1,) if scales.size == 1 else bias.shape, "float32")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, weights, bias, scales = inputs
        codes, ranges = zip(*(_quantize_sample(sample, self.ranging) for sample in x), strict=True)
        operands = [np.stack(codes), weights.astype(np.float32), np.zeros_like(bias)]
        sums = self._sums().run(operands, output)
        require_32_bits("a sum of products", sums[np.isfinite(sums)])
        steps = np.array(ranges).reshape(-1, *[1] * (sums.ndim - 1))
        stepwise = self.operator == "conv" and self.ranging == "asymmetric"
        reals = sums * scales * steps if stepwise else sums * (scales * steps)
        return saturate(reals + bias, self.clamp, output.dtype)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return self._sums().work(inputs, output)
