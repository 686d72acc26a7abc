"""Tensor types, and `Tensor`, their plain Python form that passes work with."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, OpResult, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..isa.strides import Strides, format_strides, nests, strides_fault
from ..isa.views import ITEM_BYTES, DType
from ..kernels import Array, Shape, Spec
from ..kernels.base import require
from ..kernels.rounding import CODES, INTEGERS
from ..support.errors import NpucError
from ..support.limits import MAX_RANK, MAX_TENSOR_BYTES
from ..support.parsing.values import convert
from .blobs import Blob
from .syntax import SMALL_BYTES, format_float, format_value, listed, parse_value

SCALAR_TYPES: dict[DType, Attribute] = {
    "bool": builtin.i1,
    "int8": builtin.i8,
    "uint8": builtin.IntegerType(8, builtin.Signedness.UNSIGNED),
    "int16": builtin.i16,
    "int32": builtin.i32,
    "int64": builtin.i64,
    "float32": builtin.f32,
    "float64": builtin.f64,
    "float16": builtin.f16,
    "uint16": builtin.IntegerType(16, builtin.Signedness.UNSIGNED),
    "uint32": builtin.IntegerType(32, builtin.Signedness.UNSIGNED),
    "uint64": builtin.IntegerType(64, builtin.Signedness.UNSIGNED),
}
_SCALAR_NAMES = {dtype: str(scalar) for dtype, scalar in SCALAR_TYPES.items()}
_DTYPES: dict[Attribute, DType] = {scalar: dtype for dtype, scalar in SCALAR_TYPES.items()}


def as_dtype(name: str) -> DType:
    """From NumPy's name for a type."""
    if name not in SCALAR_TYPES:
        raise NpucError(f"npuc has no {name} tensors")
    return name


def dtype_of(scalar: Attribute) -> DType:
    if (dtype := _DTYPES.get(scalar)) is None:
        raise NpucError(f"{scalar} is not an element type of npuc")
    return dtype


@dataclass(frozen=True)
class Quant:
    """`real = scale * (code - zero_point)`, for a whole tensor or each index along `axis`."""

    scale_data: Blob
    """As float32, unless it is `wide`."""
    zero_points: tuple[int, ...]
    """Just one if all are equal."""
    axis: int | None = None
    wide: bool = False
    """Whether the scales are float64. No float32 gives every 31-bit multiplier of a TOSA file."""

    @staticmethod
    def of(scale: Array | float, zero_point: Array | int = 0, axis: int | None = None) -> "Quant":
        with np.errstate(over="ignore"):
            scales = np.asarray(scale, np.float32).reshape(-1)
        zeros = tuple(map(int, np.asarray(zero_point).reshape(-1).tolist()))
        zeros = zeros[:1] if len(set(zeros)) == 1 else zeros
        return Quant(Blob.of(scales), zeros, axis if scales.size != 1 or len(zeros) > 1 else None)

    @staticmethod
    def exact(
        scale: Array | float, zero_point: Array | int = 0, axis: int | None = None
    ) -> "Quant":
        """As `of`, but `wide` if float32 would round a scale."""
        quant, scales = Quant.of(scale, zero_point, axis), np.asarray(scale, np.float64).reshape(-1)
        if (quant.scales == scales).all():
            return quant
        return replace(quant, scale_data=Blob.of(scales), wide=True)

    @property
    def stored_scales(self) -> Array:
        return self.scale_data.array("float64" if self.wide else "float32")

    @property
    def scales(self) -> Array:
        """Widened to float64, in which the reference runtimes combine them."""
        return self.stored_scales.astype(np.float64)

    @property
    def scale(self) -> float:
        return float(self.stored_scales[0])

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]


class Element(NamedTuple):
    """The type of a tensor's elements, with their quantisation."""

    dtype: DType
    quant: Quant | None = None

    def __str__(self) -> str:
        quant = self.quant
        if quant is None:
            return self.dtype
        if quant.axis is not None or quant.scale_data.payload is None:
            return f"{self.dtype} (a scale for each index of axis {quant.axis})"
        return f"{self.dtype} (scale {quant.stored_scales[0]!s}, zero point {quant.zero_point})"


def shifted(element: Element) -> Element:
    """uint8 for int8 and the reverse, with the same real values: codes move by 128."""
    dtype, quant = element
    assert quant is not None
    zeros = np.array(quant.zero_points) + (128 if dtype == "int8" else -128)
    moved = Quant.exact(quant.scales, zeros, quant.axis)
    return Element("uint8" if dtype == "int8" else "int8", moved)


def shifted_codes(codes: Array) -> Array:
    """In the type that `shifted` gives."""
    moved = np.asarray(codes.view(np.uint8) ^ np.uint8(128))
    return moved if codes.dtype == np.int8 else moved.view(np.int8)


def fixed_result(title: str, dtype: DType) -> Element | None:
    """The one quantisation that TFLite's operator of this title can give, if it has such a rule."""
    if dtype not in CODES or title not in ("sigmoid", "softmax", "tanh", "l2_normalize"):
        return None
    low, high = INTEGERS[dtype]
    if title in ("sigmoid", "softmax") and dtype != "int16":
        return Element(dtype, Quant.of(1 / 256, low))
    return Element(dtype, Quant.of(2 / (high - low + 1), (low + high + 1) // 2))


@irdl_attr_definition
class QuantType(Data[Element], TypeAttribute):
    """`!graph.quant<i8, 0.5, -128>`, or by channel `!graph.quant<i8, [0.5, 0.25], 0, axis 0>`.

    `f64` before the scales keeps them from being rounded to float32.
    """

    name = "graph.quant"

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.parameter(printer))

    def parameter(self, printer: Printer) -> str:
        dtype, quant = self.data
        assert quant is not None
        scales = quant.scale_data
        if scales.payload is None or len(scales.payload) > SMALL_BYTES:
            text = format_value(scales, printer)
        else:
            text = ", ".join(map(format_float, quant.stored_scales))
            text = text if quant.axis is None else f"[{text}]"
        zeros = quant.zero_points if len(quant.zero_points) > 1 else quant.zero_point
        axis = "" if quant.axis is None else f", axis {quant.axis}"
        text = f"f64 {text}" if quant.wide else text
        return f"<{_SCALAR_NAMES[dtype]}, {text}, {format_value(zeros, printer)}{axis}>"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Element:
        with parser.in_angle_brackets():
            dtype = dtype_of(parser.parse_type())
            parser.parse_punctuation(",")
            wide = bool(parser.parse_optional_keyword("f64"))
            scales = parse_value(parser)
            parser.parse_punctuation(",")
            zeros = parse_value(parser)
            axis = None
            if parser.parse_optional_punctuation(","):
                parser.parse_keyword("axis")
                axis = parser.parse_integer()
        zeros = convert(tuple[int, ...], listed(zeros))
        require(zeros, "there is no zero point")
        if isinstance(scales, Blob):
            return Element(dtype, Quant(scales, zeros, axis, wide))
        quant = (Quant.exact if wide else Quant.of)(
            np.array(convert(tuple[float, ...], listed(scales))), np.array(zeros), axis
        )
        require(quant.axis == axis, "a single scale has no axis")
        return Element(dtype, quant)


@irdl_attr_definition
class StridesAttr(Data[Strides]):
    """A tensor's layout, in bytes for each axis: `#dfg.strides<[512, 8, 1, 64]>`.

    A blocked axis has a list: the size of a block, the stride within one and that between two.
    """

    name = "dfg.strides"

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_strides(self.data)}>")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Strides:
        with parser.in_angle_brackets():
            return convert(Strides, parse_value(parser))


class Tensor(NamedTuple):
    """A value's type as plain data. It has strides once it has a layout."""

    shape: Shape
    dtype: DType
    quant: Quant | None = None
    strides: Strides | None = None

    @property
    def element(self) -> Element:
        return Element(self.dtype, self.quant)

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def zero(self) -> int:
        """How a real 0 is stored: as the zero point, if the tensor is quantised."""
        return self.quant.zero_point if self.quant else 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def bytes(self) -> int:
        return prod(self.shape) * ITEM_BYTES[self.dtype]

    @property
    def type(self) -> builtin.TensorType[Attribute]:
        return _make_type(self, self.quant is not None and self.quant.scale_data.payload is None)

    def check(self) -> None:
        require(self.rank <= MAX_RANK, f"rank {self.rank} is above the limit of {MAX_RANK}")
        if min(self.shape, default=1) < 1:
            raise NpucError(
                f"every size in the shape {list(self.shape)} must be fixed and positive"
            )
        if self.bytes > MAX_TENSOR_BYTES:
            limit = f"the limit for a tensor is {MAX_TENSOR_BYTES:,}"
            raise NpucError(f"{self.spec} takes {self.bytes:,} bytes; {limit}")
        if self.strides is not None:
            if len(self.strides) != self.rank:
                text = format_strides(self.strides)
                raise NpucError(f"{text} are not strides for {self.rank} axes")
            if fault := strides_fault(self.strides, self.rank):
                raise NpucError(fault)
            apart = nests(self.shape, self.strides, ITEM_BYTES[self.dtype])
            require(apart, "the strides lay elements on each other")
        if self.quant is not None:
            self._check_quant(self.quant)

    def _check_quant(self, quant: Quant) -> None:
        require(self.dtype in INTEGERS, f"{self.dtype} cannot be quantised")
        axis = quant.axis
        require(axis is None or 0 <= axis < self.rank, f"the scales lie on a missing axis, {axis}")
        expected = 1 if axis is None else self.shape[axis]
        zeros = quant.zero_points
        require(len(zeros) in (1, expected), f"there are {len(zeros)} zero points, not {expected}")
        low, high = INTEGERS[self.dtype]
        for zero in (min(zeros), max(zeros)):
            require(low <= zero <= high, f"the zero point {zero} is outside {self.dtype}")
        if (data := quant.scale_data.payload) is None:
            return
        size = 8 if quant.wide else 4
        require(
            len(data) == size * expected, f"there are {len(data) // size} scales, not {expected}"
        )
        scales = quant.stored_scales
        for scale in (scales[0],) if axis is None else (scales.min(), scales.max()):
            if not 0 < scale < np.inf:
                raise NpucError(f"the scale {scale!s} is not positive and finite")


_CACHE = "_tensor"
_VALUES = OpResult, SSAValue
"""The first is the usual one, and `isinstance` knows an exact class ten times as fast."""


@lru_cache(maxsize=1024)
def _make_type(tensor: Tensor, _elided: bool) -> builtin.TensorType[Attribute]:
    """Elided scales equal the whole ones, so the second argument keeps them apart in the cache."""
    scalar = SCALAR_TYPES[as_dtype(tensor.dtype)]
    element = scalar if tensor.quant is None else QuantType(tensor.element)
    layout = builtin.NoneAttr() if tensor.strides is None else StridesAttr(tensor.strides)
    made = builtin.TensorType(element, map(int, tensor.shape), layout)
    vars(made)[_CACHE] = tensor
    return made


def tensor_of(source: SSAValue | Attribute) -> Tensor:
    """Describe a value or a type. Passes ask constantly, so the answer is kept on the type."""
    kind = source.type if isinstance(source, _VALUES) else source
    if (known := vars(kind).get(_CACHE)) is not None:
        return known
    if not isinstance(kind, builtin.TensorType):
        raise NpucError(f"{kind} is not a tensor")
    tensor = cast("builtin.TensorType[Attribute]", kind)
    scalar, layout = tensor.element_type, tensor.encoding
    element = scalar.data if isinstance(scalar, QuantType) else Element(dtype_of(scalar))
    require(isinstance(layout, StridesAttr | builtin.NoneAttr), f"{layout} is not a layout")
    strides = layout.data if isinstance(layout, StridesAttr) else None
    described = vars(tensor)[_CACHE] = Tensor(tensor.get_shape(), *element, strides)
    return described
