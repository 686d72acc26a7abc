"""Conversion between `lir` operations and the commands of the common instruction set."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap

from xdsl.ir import Operation, SSAValue

from ...isa.instructions import Call, Command, Instruction, Repeat, Wait
from ...isa.views import View
from ...kernels import build_kernel
from ...support.errors import NpucError
from .declarations import buffer_of
from .instructions import BUILTIN_OPS, CallOp, InstructionOp, RepeatOp, WaitOp


def placed_view(buffer: SSAValue, view: View) -> View:
    """The view with an address in the buffer's memory, in place of an offset in the buffer."""
    op = buffer_of(buffer)
    if (address := op.address) is None:
        raise NpucError("a buffer has no address; run lir-allocate first")
    return view.moved(op.memory, address + view.address)


def to_instruction(op: Operation, layer: int) -> Instruction:
    """The instruction for an operation whose buffers have addresses."""
    if not isinstance(op, InstructionOp):
        raise NpucError(f"{op.name} is not an instruction")
    inputs, outputs = [tuple(starmap(placed_view, side)) for side in op.accesses()]
    call = Call((kernel := op.kernel).name, kernel.parameters())
    return Instruction(op.unit, op.engine, call, inputs, outputs, layer)


def to_command(op: Operation, layers: Mapping[SSAValue, int]) -> Command:
    """The command for an instruction, a wait or a repeat. `layers` numbers each `lir.layer`."""

    def single(op: Operation) -> Instruction | Wait:
        if isinstance(op, WaitOp):
            return Wait(op.engine, op.on, op.lag)
        return to_instruction(op, layers.get(op.operands[0], -1) if op.operands else -1)

    if isinstance(op, RepeatOp):
        return Repeat(op.times, tuple(map(single, op.block.ops)))
    return single(op)


def to_ops(
    commands: Iterable[Command], buffers: Mapping[str, SSAValue], layers: Sequence[SSAValue]
) -> list[Operation]:
    """Operations for commands in which each view's `memory` is a key of `buffers`."""
    ops: list[Operation] = []
    for command in commands:
        if isinstance(command, Repeat):
            body = to_ops(command.body, buffers, layers)
            ops.append(RepeatOp.assemble((), (), body, times=command.times))
        elif isinstance(command, Wait):
            ops.append(WaitOp.assemble(**command._asdict()))
        else:
            views = command.inputs + command.outputs
            kind = BUILTIN_OPS.get(command.unit, CallOp)
            op = kind.assemble(
                [layers[command.layer], *(buffers[view.memory] for view in views)],
                engine=command.engine,
                kernel=build_kernel(*command.call),
                reads=[view.moved("", view.address) for view in command.inputs],
                writes=[view.moved("", view.address) for view in command.outputs],
                **({"unit": command.unit} if kind is CallOp else {}),
            )
            ops.append(op)
    return ops
