"""Softmax of 8-bit codes, bit for bit as TFLite computes it."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ....kernels import Array, Spec, softmax
from ....kernels.rounding import INTEGERS, divide_by_power_of_two
from ..operations import scale_records
from .builder import as_image, elementwise
from .filters import fully_connected
from .reductions import row_max, row_sum
from .values import Refused, Value, reshape, take

_SUM_SHIFT = 12
"""From an exponential's 31 fraction bits to those of the sum."""
_LONGEST_SUM = (1 << _SUM_SHIFT) - 1
"""The exponentials that cannot overflow an accumulator."""
_SECOND_TABLE_FROM = 1024
"""From this many codes, a second table is worth its flash: only one int32 tensor is then live."""


def select_softmax(kernel: softmax.Softmax, inputs: Sequence[Value], output: Spec) -> Value:
    x = as_image(inputs[0], output.shape[-1])
    if x.shape[3] == 2 and output.dtype != "int16":
        return reshape(_of_two(kernel, x, output.dtype), output.shape)
    if x.shape[3] > _LONGEST_SUM and output.dtype == "int16":
        raise Refused(f"a row of {x.shape[3]:,} is above the limit of {_LONGEST_SUM:,} for int16")
    greatest, table = row_max(x), softmax.exponentials(kernel.multiplier)[::-1]

    def exponentials(table: Array) -> Value:
        words = table.astype(np.int32)
        return elementwise("sub", x, greatest, "int32", words, ofm_zero=127, clip="int8")

    powers = exponentials(table) if x.size < _SECOND_TABLE_FROM else None
    if powers:
        terms = elementwise("shr", powers, _SUM_SHIFT, rounding="natural")
    else:
        terms = exponentials(divide_by_power_of_two(table, _SUM_SHIFT))
    # A sum that saturates is as good as the true one, as every 8-bit result is then 0.
    spans = (range(x.shape[3])[n : n + _LONGEST_SUM] for n in range(0, x.shape[3], _LONGEST_SUM))
    sums = (row_sum(take(terms, 3, span), "int32") for span in spans)
    total = reduce(lambda a, b: elementwise("add", a, b), sums)
    zeros = elementwise("clz", total)
    inverse = twice_reciprocal(elementwise("shl", total, elementwise("sub", zeros, 1)))
    bits, point = 8 * np.dtype(output.dtype).itemsize, 30
    # TFLite doubles it, and a 1 then saturates. That moves a result only if a power lies on a tie.
    if not (table[table > 1 << 30] % (1 << 30 - bits)).all():
        inverse, point = elementwise("add", inverse, inverse), 31
    shift = elementwise("sub", _SUM_SHIFT + 31 - bits, zeros)
    shares = elementwise("mul", powers or exponentials(table), inverse, scale=(1, point))
    least = INTEGERS[output.dtype][0]
    y = elementwise("shr", shares, shift, output.dtype, rounding="natural", ofm_zero=least)
    return reshape(y, output.shape)


def twice_reciprocal(half: Value) -> Value:
    """`1 / half` with 29 fraction bits, for `half` in [1/2, 1) with 31, by three Newton steps."""

    def product(a: Value, b: Value | int) -> Value:
        return elementwise("mul", a, b, scale=(1, 31))

    estimate = elementwise("add", product(half, round(-32 / 17 * 2**29)), round(48 / 17 * 2**29))
    for _ in range(3):
        residue = elementwise("sub", 1 << 29, product(half, estimate))
        estimate = elementwise("add", estimate, elementwise("mul", product(estimate, residue), 4))
    return estimate


def _of_two(kernel: softmax.Softmax, x: Value, dtype: str) -> Value:
    """Each of two results is a function of the difference of the codes, which has 511 values.

    One table holds it if it is constant outside 256 of them. Otherwise two add up to it.
    """
    differences, least = np.arange(-255, 256), INTEGERS[dtype][0]
    pairs = np.stack([differences, -differences], 1).clip(0)
    function = kernel.run([pairs], Spec(pairs.shape, dtype))[:, 0]

    def piece(start: int, entries: Array) -> Value:
        records = scale_records(np.full(2, least - differences[start]), 1, 0)
        weights, table = np.array([[1, -1], [-1, 1]]), entries.astype(dtype)
        return fully_connected(x, weights, records, dtype, table=table, counted_macs=False)

    start = min(int(np.argmax(np.diff(function) != 0)), 255)
    if (function[start + 255 :] == function[-1]).all():
        return piece(start, function[start : start + 256])
    lower, upper = piece(0, function[:256]), piece(255, function[255:] - function[255] + least)
    return elementwise("add", lower, upper, ifm2_zero=least)
