"""The binary form of commands. Names are indices into one table, so that commands stay small.

Stored programs and the C runtime depend on the numbers below. A new entry takes a new number.
"""

from collections.abc import Sequence
from typing import Any

from ..support.errors import NpucError
from ..support.parsing.values import convert
from .instructions import Call, Command, Instruction, Repeat, Wait
from .packing import pack, unpack
from .program import Piece
from .views import View, packed_strides

UNIT_OPCODES = {"transfer": 0, "mac": 1, "vector": 2, "table": 3, "host": 4}
WAIT = 5
REPEAT = 6
NAMED_UNIT = 7
"""An instruction for a target's own unit, whose name follows the opcode."""
DTYPE_CODES = {
    "bool": 0, "int8": 1, "uint8": 2, "int16": 3, "int32": 4, "int64": 5, "float32": 6,
    "float64": 7, "float16": 8, "uint16": 9, "uint32": 10, "uint64": 11,
}  # fmt: skip
_UNITS = {opcode: unit for unit, opcode in UNIT_OPCODES.items()}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}


class Encoder:
    def __init__(self) -> None:
        self.names: dict[str, int] = {}

    def piece(self, piece: Piece) -> bytes:
        return pack([self._command(command) for command in piece])

    def command(self, command: Command) -> bytes:
        return pack(self._command(command))

    def size(self, command: Command) -> int:
        return len(self.command(command))

    def _name(self, name: str) -> int:
        return self.names.setdefault(name, len(self.names))

    def _command(self, command: Command) -> tuple[object, ...]:
        if isinstance(command, Wait):
            return WAIT, self._name(command.engine), self._name(command.on), command.lag
        if isinstance(command, Repeat):
            return REPEAT, command.times, [self._command(item) for item in command.body]
        opcode = UNIT_OPCODES.get(command.unit)
        return (
            *((NAMED_UNIT, self._name(command.unit)) if opcode is None else (opcode,)),
            self._name(command.engine),
            self._name(command.call.kernel),
            [x for name, value in command.call.parameters for x in (self._name(name), value)],
            [self._view(view) for view in command.inputs],
            [self._view(view) for view in command.outputs],
            command.layer,
        )

    def _view(self, view: View) -> list[object]:
        packed = view.strides == packed_strides(view.shape, view.dtype)
        tail: list[object] = [None if packed else view.strides, view.step, view.ring]
        while tail and not tail[-1]:
            tail.pop()
        return [self._name(view.memory), view.address, DTYPE_CODES[view.dtype], view.shape, *tail]


def decode_piece(data: bytes, names: Sequence[str]) -> Piece:
    try:
        return tuple(_command(fields, names, nested=False) for fields in unpack(data))
    except (TypeError, ValueError, LookupError):
        raise NpucError("an instruction is malformed") from None


def _command(fields: Any, names: Sequence[str], *, nested: bool) -> Any:
    opcode, *rest = fields
    if opcode == WAIT:
        engine, on, lag = rest
        return Wait(_pick(names, engine), _pick(names, on), convert(int, lag))
    if opcode == REPEAT:
        times, body = rest
        if nested or convert(int, times) < 1:
            raise ValueError
        return Repeat(times, tuple(_command(item, names, nested=True) for item in body))
    unit = _pick(names, rest.pop(0)) if opcode == NAMED_UNIT else _UNITS[opcode]
    engine, kernel, parameters, inputs, outputs, layer = rest
    keys = [_pick(names, key) for key in parameters[::2]]
    return Instruction(
        unit,
        _pick(names, engine),
        Call(_pick(names, kernel), tuple(zip(keys, parameters[1::2], strict=True))),
        tuple(_view(view, names) for view in inputs),
        tuple(_view(view, names) for view in outputs),
        convert(int, layer),
    )


def _pick(table: Sequence[Any], index: Any) -> Any:
    if index < 0:
        raise IndexError
    return table[index]


def _view(fields: Any, names: Sequence[str]) -> View:
    memory, address, dtype, shape, *tail = fields
    dtype = _DTYPES[dtype]
    shape = convert(tuple[int, ...], shape)
    strides = tail[0] if tail and tail[0] is not None else packed_strides(shape, dtype)
    return convert(View, (_pick(names, memory), address, dtype, shape, strides, *tail[1:]))
