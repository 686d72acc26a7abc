"""Brick's command stream: words that set registers, and words that start work.

A register keeps its value, so the stream sets only those that change. All start at 0.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from npuc.isa.strides import Blocked
from npuc.isa.views import ITEM_BYTES, Ring, View
from npuc.kernels import Kernel, build_kernel
from npuc.kernels.rounding import Rounding
from npuc.plugins import NpucError

from .machine import MACHINE

WORD = struct.Struct("<HHi")
"""An opcode and, for SET, a register and its value."""
OPCODES = ("SET", "WAIT", "COPY", "CONV", "POOL", "CALL")
ENGINES, MEMORIES, DTYPES = list(MACHINE.engines), list(MACHINE.memories), list(ITEM_BYTES)
MAX_OPERANDS, MAX_RANK = 16, 6

PARAMETERS = {
    "stride": ("STRIDE_Y", "STRIDE_X"),
    "dilation": ("DILATION_Y", "DILATION_X"),
    "padding": ("PAD_TOP", "PAD_BOTTOM", "PAD_LEFT", "PAD_RIGHT"),
    "size": ("WINDOW_HEIGHT", "WINDOW_WIDTH"),
    "filter": ("FILTER_OUTPUTS", "FILTER_HEIGHT", "FILTER_WIDTH", "FILTER_INPUTS"),
    "block": ("BLOCK_ROWS", "BLOCK_COLUMNS"),
    "clamp": ("CLAMP_LOW", "CLAMP_HIGH"),
    "input_zero": ("INPUT_ZERO",),
    "output_zero": ("OUTPUT_ZERO",),
    "rounding": ("ROUNDING",),
}
"""The registers that hold each parameter of a kernel."""
KERNELS = {
    "COPY": ("copy", []),
    "POOL": ("max_pool", ["size", "stride", "dilation", "padding", "clamp"]),
    "CONV": ("brick.conv", [name for name in PARAMETERS if name != "size"]),
}
"""For each opcode that computes, its kernel and that kernel's parameters."""

_BRICK = ("BRICK_DEPTH", "BRICK_STEP", "BRICK_STRIDE", "BRICK_START")
_RING = ("RING_AXIS", "RING_SLOTS", "RING_START")
_OPERAND = ("MEMORY", "ADDRESS", "TYPE", "RANK", "BRICK_AXIS", *_BRICK, *_RING)
_OPERAND += tuple(f"{field}{axis}" for field in ("SIZE", "STRIDE") for axis in range(MAX_RANK))
REGISTERS = ["ENGINE", "LAYER", "WAIT_ON", "WAIT_LAG", "FUNCTION"]
REGISTERS += [name for names in PARAMETERS.values() for name in names]
REGISTERS += [f"OP{slot}_{field}" for slot in range(MAX_OPERANDS) for field in _OPERAND]
_NUMBERS = {name: number for number, name in enumerate(REGISTERS)}

Registers = dict[str, int]


class Operation(NamedTuple):
    opcode: str
    registers: Registers


def assemble(operations: list[Operation]) -> bytes:
    state, words = defaultdict(int), []
    for opcode, registers in operations:
        for name, value in registers.items():
            if state[name] != value:
                state[name] = value
                words.append(WORD.pack(0, _NUMBERS[name], value))
        words.append(WORD.pack(OPCODES.index(opcode), 0, 0))
    return b"".join(words)


def words(stream: bytes) -> Iterator[tuple[str, str, int]]:
    """Each word's opcode, register and value."""
    for number, (opcode, register, value) in enumerate(WORD.iter_unpack(stream)):
        if opcode >= len(OPCODES) or register >= len(REGISTERS):
            raise NpucError(f"word {number} has an unknown opcode or register")
        yield OPCODES[opcode], REGISTERS[register], value


def execute(stream: bytes) -> Iterator[Operation]:
    """Each operation, with the registers as they are when it starts."""
    state = defaultdict(int)
    for opcode, register, value in words(stream):
        if opcode == "SET":
            state[register] = value
        else:
            yield Operation(opcode, state.copy())


def view_registers(slot: int, view: View) -> Registers:
    if slot >= MAX_OPERANDS or len(view.shape) > MAX_RANK:
        raise NpucError(f"Brick has registers for {MAX_OPERANDS} operands of rank {MAX_RANK}")
    fields = {"MEMORY": MEMORIES.index(view.memory), "ADDRESS": view.address, "BRICK_DEPTH": 0}
    fields |= {"TYPE": DTYPES.index(view.dtype), "RANK": len(view.shape)}
    fields |= dict(zip(_RING, view.ring or (0, 0, 0), strict=False))
    for axis, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        fields[f"SIZE{axis}"] = size
        if isinstance(stride, Blocked):
            fields |= dict(zip(_BRICK, stride, strict=True), BRICK_AXIS=axis)
        else:
            fields[f"STRIDE{axis}"] = stride
    return {f"OP{slot}_{field}": value for field, value in fields.items()}


def read_view(slot: int, registers: Registers) -> View:
    field = {name: registers.get(f"OP{slot}_{name}", 0) for name in _OPERAND}
    shape = tuple(field[f"SIZE{axis}"] for axis in range(field["RANK"]))
    strides = [field[f"STRIDE{axis}"] for axis in range(field["RANK"])]
    if field["BRICK_DEPTH"]:
        strides[field["BRICK_AXIS"]] = Blocked(*(field[name] for name in _BRICK))
    ring = Ring(*(field[name] for name in _RING)) if field["RING_SLOTS"] else None
    memory, dtype = MEMORIES[field["MEMORY"]], DTYPES[field["TYPE"]]
    return View(memory, field["ADDRESS"], dtype, shape, tuple(strides), ring=ring)


def kernel_registers(kernel: Kernel) -> Operation:
    for opcode, (name, parameters) in KERNELS.items():
        # Zero points of the weights are all 0, by the target's rule.
        given = dict(kernel.parameters()).keys() - {"weight_zero"}
        if name == kernel.name and given <= set(parameters):
            registers = {}
            for parameter in parameters:
                numbers = _numbers(parameter, getattr(kernel, parameter))
                registers.update(zip(PARAMETERS[parameter], numbers, strict=True))
            return Operation(opcode, registers)
    raise NpucError(f"Brick has no command for {kernel}")


def read_kernel(opcode: str, registers: Registers) -> Kernel:
    name, parameters = KERNELS[opcode]
    values = ((key, [registers[name] for name in PARAMETERS[key]]) for key in parameters)
    return build_kernel(name, [(key, _value(key, numbers)) for key, numbers in values])


def _numbers(parameter: str, value: Any) -> list[int]:
    if parameter == "rounding":
        return [get_args(Rounding).index(value)]
    if parameter == "clamp":
        return [int(max(value[0], -128)), int(min(value[1], 127))]
    return list(value) if isinstance(value, tuple) else [value]


def _value(parameter: str, numbers: list[int]) -> Any:
    if parameter == "rounding":
        return get_args(Rounding)[numbers[0]]
    return numbers if len(numbers) > 1 else numbers[0]
