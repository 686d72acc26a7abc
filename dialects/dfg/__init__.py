"""NPU and host regions of fused kernels, with the target's layouts.

Quantisation is explicit here: tensors hold plain codes, and kernels have the zero points and
multipliers. The cdfg stage is the same dialect with memories, tiles and engines chosen.
"""

from xdsl.ir import Dialect

from ...planning.tiling.mapping import IterationSpace, Level, Mapping
from ..ops import defined_ops
from ..tensors import StridesAttr
from .ops import (
    ConstantOp,
    EndLoopOp,
    InputOp,
    KernelOp,
    LoopOp,
    ModelOp,
    MoveOp,
    OutputOp,
    PortOp,
    RegionOp,
    StateOp,
    StoredOp,
    UpdateOp,
    ViewOp,
    YieldOp,
    definition,
    device_of,
    owner,
    storage,
)

__all__ = [
    "ConstantOp",
    "Dfg",
    "EndLoopOp",
    "InputOp",
    "IterationSpace",
    "KernelOp",
    "Level",
    "LoopOp",
    "Mapping",
    "ModelOp",
    "MoveOp",
    "OutputOp",
    "PortOp",
    "RegionOp",
    "StateOp",
    "StoredOp",
    "UpdateOp",
    "ViewOp",
    "YieldOp",
    "definition",
    "device_of",
    "owner",
    "storage",
]

Dfg = Dialect("dfg", defined_ops(globals()), [StridesAttr])
