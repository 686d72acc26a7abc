"""Instruction selection: each kernel as an expression over the chip's operations.

A selection function takes a kernel, its inputs and the spec of its first result. It gives the
result, or all of them, or raises `Refused`. What it gives equals the kernel for every input.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .... import kernels
from ....kernels import Kernel, Spec, evaluate
from ....kernels.elementwise import Elementwise, Lookup, all_codes
from . import (
    arithmetic,
    convolutions,
    lstm,
    movement,
    pools,
    products,
    reductions,
    resizing,
    softmax,
    softmax16,
    tables,
    transposes,
)
from .values import Refused, Value, broadcast

Selection = Callable[[Any, Sequence[Value], Spec], Value | Sequence[Value]]

SELECTIONS: dict[type[Kernel], Selection] = {
    kernels.convolution.Conv: convolutions.select_conv,
    kernels.convolution.Dense: products.select_dense,
    kernels.convolution.DepthwiseConv: convolutions.select_depthwise,
    kernels.elementwise.Add: arithmetic.select_add,
    kernels.elementwise.Clip: arithmetic.select_clip,
    kernels.elementwise.Lookup: tables.select_lookup,
    kernels.elementwise.Mul: arithmetic.select_mul,
    kernels.elementwise.Prelu: arithmetic.select_prelu,
    kernels.elementwise.Requantize: arithmetic.select_requantize,
    kernels.elementwise.SquaredDifference: arithmetic.select_squared_difference,
    kernels.elementwise.Sub: arithmetic.select_add,
    kernels.functions.Binary: arithmetic.select_binary,
    kernels.indexing.Blocks: transposes.select_blocks,
    kernels.indexing.Broadcast: movement.select_broadcast,
    kernels.indexing.Gather: movement.select_gather,
    kernels.lstm.FixedLstm: lstm.select_lstm,
    kernels.movement.Concat: movement.select_concat,
    kernels.movement.Copy: movement.select_copy,
    kernels.movement.Pad: movement.select_pad,
    kernels.movement.Slice: transposes.select_slice,
    kernels.movement.Transpose: transposes.select_transpose,
    kernels.pooling.AveragePool: pools.select_average_pool,
    kernels.pooling.MaxPool: pools.select_max_pool,
    kernels.products.ConvTranspose: convolutions.select_conv_transpose,
    kernels.products.MatMul: products.select_matmul,
    kernels.reduction.ArgExtreme: reductions.select_arg_extreme,
    kernels.reduction.Reduce: reductions.select_reduce,
    kernels.reduction.Sum: reductions.select_sum,
    kernels.resize.ResizeCodes: resizing.select_resize_codes,
    kernels.resize.ResizeNearest: resizing.select_resize_nearest,
    kernels.softmax.Softmax: softmax.select_softmax,
    kernels.softmax.Softmax16: softmax16.select_softmax16,
}
_TYPES = ("int8", "uint8", "int16", "int32")
_ONE_OPERATION = (kernels.elementwise.Add, kernels.elementwise.Sub, kernels.elementwise.Mul, Lookup)


def select(kernel: Kernel, inputs: Sequence[Value], output: Spec) -> Sequence[Value]:
    """The kernel's results. `output` is the spec of the first."""
    gives_indices = isinstance(kernel, kernels.reduction.ArgExtreme)
    for dtype in (x.dtype for x in (*inputs[:1], *(() if gives_indices else (output,)))):
        if dtype not in _TYPES:
            raise Refused(f"the chip has no {dtype} tensors", "use int8, int16 or int32")
    if type(kernel) not in _ONE_OPERATION and (y := _as_table(kernel, inputs, output)):
        return [y]
    if type(kernel) not in SELECTIONS:
        raise Refused("the chip has no operation for it")
    results = SELECTIONS[type(kernel)](kernel, inputs, output)
    return [results] if isinstance(results, Value) else results


def _as_table(kernel: Kernel, inputs: Sequence[Value], output: Spec) -> Value | None:
    """Any element-wise kernel of one 8-bit tensor and of uniform constants is a table."""
    variables = list(dict.fromkeys(x for x in inputs if x.array is None))
    if not isinstance(kernel, Elementwise) or len(variables) != 1:
        return None
    (x,) = variables
    if x.dtype not in tables.BYTES or any(y.uniform is None for y in inputs if y is not x):
        return None
    codes = all_codes(x.dtype)
    operands = [codes if y is x else np.array([y.uniform], y.dtype) for y in inputs]
    (table,) = evaluate(kernel, operands, [Spec(codes.shape, output.dtype)])
    return broadcast(tables.look_up(x, table), output.shape)
