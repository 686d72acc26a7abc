"""Arithmetic on pairs of tensors, and changes of quantisation."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from ....kernels import Spec, functions
from ....kernels import elementwise as kernels
from ....kernels.rounding import Multiplier, bounds
from .builder import clamp_of, elementwise, needs_swap, pointwise, rescale_wide, scale_of
from .scales import fit_scale, require_codes_only
from .tables import BYTES
from .values import Refused, Value

_HALF: Multiplier = (1 << 30, 0)
_MOST_OPERAND_SCALE = (1 << 15) - 1


def _output(kernel: kernels.Rescaling, dtype: str) -> dict[str, Any]:
    return {"ofm_zero": kernel.output_zero, "clamp": clamp_of(kernel.clamp, dtype)}


def _rescaling(kernel: kernels.Rescaling, dtype: str) -> dict[str, Any]:
    zeros = dict(zip(("ifm_zero", "ifm2_zero"), kernel.input_zeros, strict=False))
    return zeros | _output(kernel, dtype) | {"scale": scale_of(kernel.multiplier)}


def select_requantize(kernel: kernels.Requantize, inputs: Sequence[Value], output: Spec) -> Value:
    return pointwise(inputs[0], output.dtype, **_rescaling(kernel, output.dtype))


def select_clip(kernel: kernels.Clip, inputs: Sequence[Value], output: Spec) -> Value:
    return pointwise(inputs[0], clamp=clamp_of(kernel.clamp, output.dtype))


def select_mul(kernel: kernels.Mul, inputs: Sequence[Value], output: Spec) -> Value:
    return elementwise("mul", inputs[0], inputs[1], **_rescaling(kernel, output.dtype))


def select_add(kernel: kernels.Add, inputs: Sequence[Value], output: Spec) -> Value:
    """TFLite halves the operand with the larger scale. The chip's mode for that is the slower one,
    so two 16-bit factors take its place where they give the same codes."""
    (first, second), headroom = kernel.input_multipliers, kernel.headroom(output.dtype)
    may_use_factors = output.dtype in BYTES and not needs_swap(inputs)
    if may_use_factors and (factors := _integer_factors(kernel, output.dtype)):
        scaling = factors
    elif first == second == _HALF and output.dtype == "int16":
        scaling = {"a_scale": (1 << headroom - 1, 0), "b_scale": 1 << headroom - 1}
    elif _HALF in (first, second):
        name, (fraction, exponent) = ("a", first) if second == _HALF else ("b", second)
        scaling = {"rescaled": name, "a_scale": scale_of((fraction, exponent + headroom))}
    else:
        raise Refused("neither operand has half of the common scale")
    fields: dict[str, Any] = _rescaling(kernel, output.dtype) | scaling
    return elementwise("add" if kernel.sign > 0 else "sub", inputs[0], inputs[1], **fields)


@lru_cache(maxsize=1024)
def _integer_factors(kernel: kernels.Add, dtype: str) -> dict[str, Any] | None:
    """They are tried on all 65,536 pairs of codes."""
    scales = [fraction * Fraction(2) ** exponent for fraction, exponent in kernel.input_multipliers]
    if not max(scales):
        return None
    ratio = (min(scales) / max(scales)).limit_denominator(_MOST_OPERAND_SCALE)
    left, right = ratio.as_integer_ratio()[:: 1 if scales[0] < scales[1] else -1]
    codes = kernels.all_codes(dtype)
    results = kernel.run([codes[:, None], codes], Spec((256, 256), dtype)) - kernel.output_zero
    a, b = (codes.astype(np.int64) - zero for zero in kernel.input_zeros)
    sums = left * a[:, None] + kernel.sign * right * b
    low, high = (int(code) - kernel.output_zero for code in bounds(kernel.clamp, dtype))
    for rounding in ("double", "natural"):
        multiplier, shift, exact = fit_scale(sums.ravel(), results.ravel(), low, high, rounding)
        if exact:
            scale = int(multiplier), int(shift)
            return {"a_scale": (left, 0), "b_scale": right, "scale": scale, "rounding": rounding}
    return None


def select_squared_difference(
    kernel: kernels.SquaredDifference, inputs: Sequence[Value], output: Spec
) -> Value:
    """TFLite's steps, in 32 bits."""
    headroom, terms = kernel.headroom(output.dtype), list[Value]()
    for x, zero, scale in zip(inputs, kernel.input_zeros, kernel.input_multipliers, strict=True):
        if scale == _HALF:
            factor, shift = (1 << headroom - 1, 0) if headroom else (1, 1)
            terms.append(elementwise("mul", x, factor, "int32", ifm_zero=zero, scale=(1, shift)))
        else:
            wide = elementwise("mul", x, 1, "int32", ifm_zero=zero)
            wide = elementwise("shl", wide, headroom) if headroom else wide
            terms.append(rescale_wide(wide, scale, "int32"))
    difference = elementwise("sub", terms[0], terms[1])
    square = elementwise("mul", difference, difference)
    return rescale_wide(square, kernel.multiplier, output.dtype, **_output(kernel, output.dtype))


def select_prelu(kernel: kernels.Prelu, inputs: Sequence[Value], output: Spec) -> Value:
    """The sum of the results for each sign, of which one is always the zero point."""
    (x, slope), (x_zero, slope_zero), zero = inputs, kernel.input_zeros, kernel.output_zero
    fields = _rescaling(kernel, output.dtype) | {"clamp": None}
    if slope.array is not None and slope.array.min() >= slope_zero:
        negative, fields["clamp"] = x, clamp_of((-np.inf, zero), output.dtype)
    else:
        negative = elementwise("min", x, x_zero)
    below = elementwise("mul", negative, slope, **fields)
    scale, clamp = scale_of(kernel.positive_multiplier), clamp_of((zero, np.inf), output.dtype)
    above = pointwise(x, ifm_zero=x_zero, ofm_zero=zero, scale=scale, clamp=clamp)
    zeros = {"ifm_zero": zero, "ifm2_zero": zero}
    return elementwise("add", below, above, **zeros, **_output(kernel, output.dtype))


def select_binary(kernel: functions.Binary, inputs: Sequence[Value], output: Spec) -> Value:
    function, fixed = kernel.function, ("add", "sub", "mul", "prelu", "squared_difference")
    if function != "max" and function != "min":
        if function in fixed:
            require_codes_only(kernel)
            raise Refused(f"{function} wraps on plain integers, and the chip saturates")
        raise Refused(f"the chip has no {function}")
    require_codes_only(kernel, picks=True)
    clamp = clamp_of(kernel.clamp, output.dtype)
    if clamp and output.dtype == "int32":
        raise Refused("the chip cannot clamp int32")
    return elementwise(function, inputs[0], inputs[1], clamp=clamp)
