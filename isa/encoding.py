"""The binary form of commands. Names are indices into one table, so that commands stay small."""

from collections.abc import Sequence
from typing import Any, get_args

from ..support.errors import NpucError
from ..support.parsing.values import convert
from .instructions import Call, Command, Instruction, Repeat, UnitName, Wait
from .packing import pack, unpack
from .program import Piece
from .views import ITEM_BYTES, View, packed_strides

_UNITS: tuple[UnitName, ...] = get_args(UnitName)
_WAIT, _REPEAT = len(_UNITS), len(_UNITS) + 1
_DTYPES = tuple(ITEM_BYTES)


class Encoder:
    def __init__(self) -> None:
        self.names: dict[str, int] = {}

    def piece(self, piece: Piece) -> bytes:
        return pack([self._command(command) for command in piece])

    def size(self, command: Command) -> int:
        return len(pack(self._command(command)))

    def _name(self, name: str) -> int:
        return self.names.setdefault(name, len(self.names))

    def _command(self, command: Command) -> tuple[object, ...]:
        if isinstance(command, Wait):
            return _WAIT, self._name(command.engine), self._name(command.on), command.lag
        if isinstance(command, Repeat):
            return _REPEAT, command.times, [self._command(item) for item in command.body]
        return (
            _UNITS.index(command.unit),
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
        return [self._name(view.memory), view.address, _DTYPES.index(view.dtype), view.shape, *tail]


def decode_piece(data: bytes, names: Sequence[str]) -> Piece:
    try:
        return tuple(_command(fields, names, nested=False) for fields in unpack(data))
    except (TypeError, ValueError, IndexError):
        raise NpucError("an instruction is malformed") from None


def _command(fields: Any, names: Sequence[str], *, nested: bool) -> Any:
    opcode, *rest = fields
    if opcode == _WAIT:
        engine, on, lag = rest
        return Wait(_pick(names, engine), _pick(names, on), convert(int, lag))
    if opcode == _REPEAT:
        times, body = rest
        if nested or convert(int, times) < 1:
            raise ValueError
        return Repeat(times, tuple(_command(item, names, nested=True) for item in body))
    engine, kernel, parameters, inputs, outputs, layer = rest
    keys = [_pick(names, key) for key in parameters[::2]]
    return Instruction(
        _pick(_UNITS, opcode),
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
    dtype = _pick(_DTYPES, dtype)
    shape = convert(tuple[int, ...], shape)
    strides = tail[0] if tail and tail[0] is not None else packed_strides(shape, dtype)
    return convert(View, (_pick(names, memory), address, dtype, shape, strides, *tail[1:]))
