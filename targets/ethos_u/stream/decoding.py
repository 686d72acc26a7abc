"""From a command stream to the simulator's common instructions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....isa.instructions import Call, Instruction, Wait
from ....isa.views import View
from ....kernels import Kernel
from ....simulator import Fault
from ....support.errors import error_context
from ....support.limits import MAX_INSTRUCTIONS
from ..chip import KERNELS_IN_FLIGHT, TRANSFERS_IN_FLIGHT, Chip
from ..machine import DMA, NPU
from ..operations import Operation
from .commands import REGISTERS, Command, unpack_payload
from .operands import Operands, Region
from .registers import Registers, check_bits
from .settings import decode_operation, decode_transfer

__all__ = ["Region", "Work", "decode_stream", "to_commands"]

_STARTS = ("CONV", "DEPTHWISE", "POOL", "ELEMENTWISE", "DMA_START")


class Work(NamedTuple):
    """A kernel operation or a transfer, as the chip starts it."""

    command: Command
    registers: Registers
    kernel: Kernel
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    waits: tuple[Command, ...]
    """The waits since the work before."""
    words: int
    """Of the commands since the work before."""
    drained: bool
    """Whether the stream has waited for all earlier operations. BLOCKDEP then counts as 0."""

    @property
    def title(self) -> str:
        return self.command.title


def decode_stream(payload: bytes, regions: Sequence[Region]) -> tuple[Chip, list[Work]]:
    """Raises `Fault` for a register with a reserved value, or a view outside its region."""
    chip, commands = unpack_payload(payload)
    if (count := sum(command.name in _STARTS for command in commands)) > MAX_INSTRUCTIONS:
        problem = f"it issues {count:,} instructions; npuc simulates {MAX_INSTRUCTIONS:,}"
        raise Fault("past limits", problem)
    registers, waits, found = Registers(), list[Command](), list[Work]()
    operands, start, drained = Operands(chip, registers, regions), 0, False
    for command in commands:
        check_bits(command)
        if command.name in REGISTERS:
            registers[command.name] = command.value
        elif command.name == "STOP":
            return chip, found
        elif command.name.endswith("_WAIT"):
            waits.append(command)
            drained |= (command.name, command.value) == ("KERNEL_WAIT", 0)
        elif command.name in _STARTS:
            moves = command.name == "DMA_START"
            with error_context(command.title):
                parts = (
                    decode_transfer(operands)
                    if moves
                    else decode_operation(command, operands, drained)
                )
            words, start = command.position + 1 - start, command.position + 1
            found.append(Work(command, Registers(registers), *parts, tuple(waits), words, drained))
            waits, drained = [], drained and moves
    raise Fault("malformed", "the command stream has no STOP")


def to_commands(work: Work, layer: int, commands_in: str) -> Iterator[Instruction | Wait]:
    """One processor issues all commands in order, so a wait holds up both engines. It also stops
    when too much is in flight, which orders work without any wait in the stream."""
    for wait in work.waits:
        on = NPU if wait.name == "KERNEL_WAIT" else DMA
        yield from (Wait(engine, on, wait.value) for engine in (NPU, DMA))
    if isinstance(work.kernel, Operation):
        yield Wait(engine := NPU, DMA, TRANSFERS_IN_FLIGHT)
    else:
        yield Wait(engine := DMA, NPU, KERNELS_IN_FLIGHT)
    call, fetch = Call(work.kernel.name, work.kernel.parameters()), (commands_in, 4 * work.words)
    yield Instruction(work.kernel.unit, engine, call, work.inputs, work.outputs, layer, fetch)
