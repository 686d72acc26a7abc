"""Matrix products, and dense layers whose weights are computed."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ....kernels import Spec, convolution, products
from . import filters
from .builder import elementwise
from .filters import largest_step, output_stage
from .movement import require_few
from .reductions import row_sum
from .values import Refused, Value, array_of, broadcast, concat, constant, reshape, split, transpose


def _flipped(x: Value) -> Value:
    rank = len(x.shape)
    return transpose(x, [*range(rank - 2), rank - 1, rank - 2])


def select_matmul(kernel: products.MatMul, inputs: Sequence[Value], output: Spec) -> Value:
    if len(inputs) == 2:
        raise Refused("a product of plain integers wraps, and the chip's saturates")
    a, b, scales = inputs[0], _flipped(inputs[1]), inputs[2]
    if b.array is None or prod(b.shape[:-2]) > 1:
        return _of_rows(kernel, a, b, scales, None, output)
    dense = convolution.Dense(
        input_zero=kernel.input_zeros[0],
        weight_zero=kernel.input_zeros[1:],
        output_zero=kernel.output_zero,
        rounding=kernel.rounding,
        clamp=kernel.clamp,
    )
    if b.dtype == "int16":
        raise Refused("its weights have 16 bits, and the chip's have 8", "quantise them to int8")
    bias = constant(np.zeros(b.shape[-2], np.int32))
    return filters.select_dense(dense, [a, reshape(b, b.shape[-2:]), bias, scales], output)


def select_dense(kernel: convolution.Dense, inputs: Sequence[Value], output: Spec) -> Value:
    x, weights, bias, scales = inputs
    if weights.array is not None or len(kernel.weight_zero) > 1 or scales.shape[0] > 1:
        return filters.select_dense(kernel, inputs, output)
    product = products.MatMul(
        input_zeros=(kernel.input_zero, max(kernel.weight_zero)),
        output_zero=kernel.output_zero,
        rounding=kernel.rounding,
        clamp=kernel.clamp,
    )
    rows = reshape(x, (output.shape[0], weights.shape[1]))
    return _of_rows(product, rows, weights, scales, bias, output)


def _of_rows(
    kernel: products.MatMul, a: Value, b: Value, scales: Value, bias: Value | None, output: Spec
) -> Value:
    """Each row of `a` times each of `b`. The multipliers take only constant weights, so each row
    of the shorter operand is an element-wise product and a sum over the depth."""
    if a.dtype != b.dtype or a.dtype == "int16":
        raise Refused(
            f"it multiplies computed tensors of {a.dtype} and {b.dtype}; "
            "both must have the same 8-bit type"
        )
    offsets = np.zeros(1, np.int32) if bias is None else array_of("bias", bias)
    steps = prod(map(largest_step, (a.dtype, b.dtype), kernel.input_zeros))
    reach = np.array([a.shape[-1] * steps + np.abs(offsets.astype(np.int64)).max()])
    if reach[0] >> 31:
        raise Refused(f"a sum of {a.shape[-1]:,} products could overflow 32 bits")
    multipliers, shifts, fields = output_stage(
        kernel, array_of("scale", scales), reach, output.dtype
    )
    multiplier, shift, zeros = int(multipliers[0]), int(shifts[0]), kernel.input_zeros
    by_column = b.shape[-2] < a.shape[-2]
    (few, many), zeros = ((b, a), zeros[::-1]) if by_column else ((a, b), zeros)
    require_few(2 * few.shape[-2], "its rows")
    many = broadcast(many, (*output.shape[:-2], *many.shape[-2:]))
    dtype, stage = output.dtype, fields | {"scale": (multiplier, shift)}
    sums = [
        row_sum(terms, "int32") if offsets.any() else row_sum(terms, dtype, **stage)
        for row in split(few, len(few.shape) - 2, few.shape[-2])
        for terms in [elementwise("mul", row, many, "int32", ifm_zero=zeros[0], ifm2_zero=zeros[1])]
    ]
    axis = len(output.shape) - (1 if by_column else 2)
    y = concat(sums if by_column else [_flipped(column) for column in sums], axis)
    if not offsets.any():
        return y
    total = elementwise("add", y, constant(offsets))
    return elementwise("mul", total, multiplier, dtype, scale=(1, shift), **fields)
