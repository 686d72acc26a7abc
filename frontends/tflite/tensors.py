"""What a TFLite tensor is in npuc's terms."""

from dataclasses import replace
from math import prod

import numpy as np

from ...dialects.tensors import SCALAR_TYPES, Element, Quant, Tensor, as_dtype
from ...isa.tflite.schema import TensorRecord
from ...kernels import Array, Shape
from ...kernels.base import require
from ...kernels.rounding import CODES, NO_CLAMP, Clamp, bounds, round_away
from ...support.errors import NpucError, error_context
from ..shapes import Declared
from .sparsity import densify

_PACKED = {"int2": ("int8", 2), "int4": ("int8", 4), "uint4": ("uint8", 4)}


def has_type(record: TensorRecord) -> bool:
    """Whether npuc can hold its elements. Constants of 4 bits are widened to 8."""
    plain = record.dtype in SCALAR_TYPES or (record.dtype == "int4" and record.data is not None)
    return plain and not record.blocks


def has_zero_scale(record: TensorRecord) -> bool:
    """Converters give the scale 0 to a constant, or a channel of one, that pruning has emptied."""
    codes = record.data is not None and record.dtype in (*CODES, "int4") and not record.blocks
    return codes and not record.scales.all()


def element_of(record: TensorRecord) -> Element:
    with error_context(f"tensor {record.name!r}"):
        require(not record.blocks, "npuc has BlockwiseQuantization only for weights")
        dtype = as_dtype("int8" if record.dtype == "int4" and has_type(record) else record.dtype)
    if dtype not in CODES or not len(record.scales):
        return Element(dtype)
    zeros = record.zero_points if len(record.zero_points) else 0
    return Element(dtype, Quant.of(record.scales, zeros, record.axis))


def describe(record: TensorRecord, shape: Shape | None = None) -> Tensor:
    tensor = Tensor(record.shape if shape is None else shape, *element_of(record))
    with error_context(f"tensor {record.name!r}"):
        tensor.check()
    return tensor


def declared_shape(record: TensorRecord, given: bool) -> Declared:
    """Unless the user gives a shape, the file's serves where it is more than a placeholder."""
    if given and not (record.shape or record.has_rank):
        return None
    if len(record.signature) != len(record.shape):
        return record.shape
    sizes = enumerate(zip(record.shape, record.signature, strict=True))
    return ["" if s < 0 and (given or (axis and n <= 1)) else n for axis, (n, s) in sizes]


def stored_array(record: TensorRecord) -> Array:
    """A constant's elements. Those narrower than a byte are widened to one."""
    dtype, bits = _PACKED.get(record.dtype, (record.dtype, 0))
    tensor = describe(replace(record, dtype=dtype, scales=np.zeros(0), blocks=None))
    with error_context(f"tensor {record.name!r}"):
        if record.data is None:
            raise NpucError("it is read before any operator writes it")
        if record.sparsity:
            whole = record.data.nbytes % np.dtype(tensor.dtype).itemsize == 0
            require(whole and not bits, f"its data are no whole {tensor.dtype} values")
            return densify(np.frombuffer(record.data, tensor.dtype), tensor.shape, record.sparsity)
        size = record.data.nbytes
        expected = -(-tensor.bytes * bits // 8) if bits else tensor.bytes
        require(size == expected, f"it is {tensor.spec}, but has {size:,} bytes of data")
    array = np.frombuffer(record.data, tensor.dtype)
    if bits:
        highest = [array << shift for shift in range(8 - bits, -1, -bits)]
        array = (np.stack(highest, 1) >> 8 - bits).reshape(-1)[: prod(tensor.shape)]
    return array.reshape(tensor.shape)


def first_value(variable: Tensor) -> int:
    """What LiteRT fills a variable tensor with."""
    return variable.zero if variable.dtype == "int8" else 0


def stored_clamp(real: Clamp, element: Element) -> Clamp:
    """A range of real values as codes, rounded as TFLite rounds it."""
    if element.quant is None or real == NO_CLAMP:
        return real
    with np.errstate(over="ignore"):
        steps = np.array(real, np.float32) / np.float32(element.quant.scale)
    low, high = round_away(steps.clip(-(2**20), 2**20)) + element.quant.zero_point
    return bounds((float(low), float(high)), element.dtype)
