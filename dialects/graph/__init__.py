"""Framework-neutral tensor operators, with static shapes and explicit rounding.

Images are always batch x height x width x channels.
"""

from xdsl.ir import Dialect

from ..ops import ParamsAttr, defined_ops
from ..tensors import QuantType
from .base import ClampingOp, Invocation, LayerOp
from .elementwise import (
    AddOp,
    ArithmeticOp,
    ClampOp,
    DequantizeOp,
    LookupOp,
    MulOp,
    PointwiseOp,
    QuantizeOp,
    RequantizeOp,
    SubOp,
)
from .model import ConstantOp, InputOp, ModelOp, OutputOp, StateOp, UpdateOp, constant_array
from .movement import ConcatOp, MovementOp, PadOp, ReinterpretOp, ReshapeOp, SliceOp, TransposeOp
from .pooling import AveragePoolOp, MaxPoolOp, MeanOp, PoolOp, SoftmaxOp
from .weighted import ConvOp, DenseOp, DepthwiseConvOp, SlidingOp, WeightedOp

__all__ = [
    "AddOp",
    "ArithmeticOp",
    "AveragePoolOp",
    "ClampOp",
    "ClampingOp",
    "ConcatOp",
    "ConstantOp",
    "ConvOp",
    "DenseOp",
    "DepthwiseConvOp",
    "DequantizeOp",
    "Graph",
    "InputOp",
    "Invocation",
    "LayerOp",
    "LookupOp",
    "MaxPoolOp",
    "MeanOp",
    "ModelOp",
    "MovementOp",
    "MulOp",
    "OutputOp",
    "PadOp",
    "PointwiseOp",
    "PoolOp",
    "QuantizeOp",
    "ReinterpretOp",
    "RequantizeOp",
    "ReshapeOp",
    "SliceOp",
    "SlidingOp",
    "SoftmaxOp",
    "StateOp",
    "SubOp",
    "TransposeOp",
    "UpdateOp",
    "WeightedOp",
    "constant_array",
]  # fmt: skip

Graph = Dialect(
    "graph",
    defined_ops(globals()),
    [ParamsAttr, QuantType],
)
