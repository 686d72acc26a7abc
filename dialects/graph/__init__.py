"""Framework-neutral tensor operators, with static shapes and explicit rounding.

Images are always batch x height x width x channels.
"""

from xdsl.ir import Dialect

from ..ops import ParamsAttr, defined_ops
from ..tensors import QuantType
from .base import ClampingOp, ComputeOp, Invocation, LayerOp, OneInputOp, RealOp
from .builder import GraphBuilder
from .custom import CustomOp
from .elementwise import (
    AddOp,
    ArithmeticOp,
    ClampOp,
    DequantizeOp,
    LookupOp,
    MulOp,
    PairOp,
    PointwiseOp,
    QuantizeOp,
    RequantizeOp,
    SubOp,
)
from .foreign import ForeignOp
from .functions import BinaryOp, CastOp, SelectOp, UnaryOp
from .model import ConstantOp, InputOp, ModelOp, OutputOp, StateOp, UpdateOp, constant_array
from .movement import (
    BlocksOp,
    BroadcastOp,
    ConcatOp,
    GatherNdOp,
    GatherOp,
    MovementOp,
    PadOp,
    ReinterpretOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
)
from .operator import OperatorAttr
from .pooling import AveragePoolOp, MaxPoolOp, PoolOp
from .recurrent import LstmOp
from .reduction import (
    ArgExtremeOp,
    AxesOp,
    LocalResponseOp,
    MeanOp,
    NormalizeOp,
    ReduceOp,
    SoftmaxOp,
    TopKOp,
)
from .resize import ResizeLinearOp, ResizeNearestOp, ResizeOp
from .weighted import (
    ConvOp,
    ConvTransposeOp,
    DenseOp,
    DepthwiseConvOp,
    MatMulOp,
    SlidingOp,
    WeightedOp,
)

__all__ = [
    "AddOp", "ArgExtremeOp", "ArithmeticOp", "AveragePoolOp", "AxesOp", "BinaryOp", "BlocksOp",
    "BroadcastOp", "CastOp", "ClampOp", "ClampingOp", "ComputeOp", "ConcatOp", "ConstantOp",
    "ConvOp", "ConvTransposeOp", "CustomOp", "DenseOp", "DepthwiseConvOp", "DequantizeOp",
    "ForeignOp", "GatherNdOp", "GatherOp", "Graph", "GraphBuilder", "InputOp", "Invocation",
    "LayerOp", "LocalResponseOp", "LookupOp", "LstmOp", "MatMulOp", "MaxPoolOp", "MeanOp",
    "ModelOp", "MovementOp", "MulOp", "NormalizeOp", "OneInputOp", "OperatorAttr", "OutputOp",
    "PadOp", "PairOp", "PointwiseOp", "PoolOp", "QuantizeOp", "RealOp", "ReduceOp", "ReinterpretOp",
    "RequantizeOp", "ReshapeOp", "ResizeLinearOp", "ResizeNearestOp", "ResizeOp", "SelectOp",
    "SliceOp", "SlidingOp", "SoftmaxOp", "StateOp", "SubOp", "TopKOp", "TransposeOp", "UnaryOp",
    "UpdateOp", "WeightedOp", "constant_array",
]  # fmt: skip

Graph = Dialect(
    "graph",
    defined_ops(globals()),
    [OperatorAttr, ParamsAttr, QuantType],
)
