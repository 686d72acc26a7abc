"""Engine instructions on buffers. At the gir stage they have no addresses and no waits yet."""

from xdsl.ir import Dialect

from ..ops import defined_ops, param
from .commands import placed_view, to_command, to_instruction, to_ops
from .declarations import (
    BufferOp,
    BufferType,
    InputOp,
    LayerOp,
    LayerType,
    OutputOp,
    PartOp,
    PortOp,
    ProgramOp,
    Role,
    buffer_of,
)
from .instructions import (
    CallOp,
    HostOp,
    InstructionOp,
    KernelOp,
    MacOp,
    RepeatOp,
    TableOp,
    TransferOp,
    VectorOp,
    WaitOp,
    times_of,
)

__all__ = [
    "BufferOp",
    "BufferType",
    "CallOp",
    "HostOp",
    "InputOp",
    "InstructionOp",
    "KernelOp",
    "LayerOp",
    "LayerType",
    "Lir",
    "MacOp",
    "OutputOp",
    "PartOp",
    "PortOp",
    "ProgramOp",
    "RepeatOp",
    "Role",
    "TableOp",
    "TransferOp",
    "VectorOp",
    "WaitOp",
    "buffer_of",
    "param",
    "placed_view",
    "times_of",
    "to_command",
    "to_instruction",
    "to_ops",
]  # fmt: skip

Lir = Dialect("lir", defined_ops(globals()), [BufferType, LayerType])
