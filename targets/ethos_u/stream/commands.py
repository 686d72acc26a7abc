"""The words of a command stream, and the payload that carries them to Arm's driver.

A command has a code in bits 0 to 9 and a parameter in bits 16 to 31. With bit 14, a word of data
follows. A command either starts or waits for work, or sets a register, which keeps its value.
"""

import struct
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from ....support.errors import NpucError
from ..chip import ALIGNMENT, CHIPS, Chip

_WIDE = 1 << 14


def _numbered(first: int, names: str) -> dict[str, int]:
    return {name: first + n for n, name in enumerate(names.split()) if name != "-"}


ACTIONS = {
    **_numbered(0x000, "STOP IRQ CONV DEPTHWISE - POOL ELEMENTWISE"),
    **_numbered(0x010, "DMA_START DMA_WAIT KERNEL_WAIT PMU_MASK"),
}
REGISTERS = {
    **_numbered(0x100, "IFM_PAD_TOP IFM_PAD_LEFT IFM_PAD_RIGHT IFM_PAD_BOTTOM IFM_DEPTH_M1"),
    **_numbered(0x105, "IFM_PRECISION - IFM_UPSCALE - IFM_ZERO_POINT IFM_WIDTH0_M1"),
    **_numbered(0x10B, "IFM_HEIGHT0_M1 IFM_HEIGHT1_M1 IFM_IB_END - IFM_REGION"),
    **_numbered(0x111, "OFM_WIDTH_M1 OFM_HEIGHT_M1 OFM_DEPTH_M1 OFM_PRECISION OFM_BLK_WIDTH_M1"),
    **_numbered(0x116, "OFM_BLK_HEIGHT_M1 OFM_BLK_DEPTH_M1 OFM_ZERO_POINT - OFM_WIDTH0_M1"),
    **_numbered(0x11B, "OFM_HEIGHT0_M1 OFM_HEIGHT1_M1 - - OFM_REGION"),
    **_numbered(0x120, "KERNEL_WIDTH_M1 KERNEL_HEIGHT_M1 KERNEL_STRIDE PARALLEL_MODE ACC_FORMAT"),
    **_numbered(0x125, "ACTIVATION ACTIVATION_MIN ACTIVATION_MAX WEIGHT_REGION SCALE_REGION"),
    **_numbered(0x12D, "AB_START - BLOCKDEP DMA0_SRC_REGION DMA0_DST_REGION DMA0_SIZE0 DMA0_SIZE1"),
    **_numbered(0x180, "IFM2_BROADCAST IFM2_SCALAR - - - IFM2_PRECISION - - - IFM2_ZERO_POINT"),
    **_numbered(
        0x18A, "IFM2_WIDTH0_M1 IFM2_HEIGHT0_M1 IFM2_HEIGHT1_M1 IFM2_IB_START - IFM2_REGION"
    ),
    **{
        f"{feature_map}_{name}": code
        for feature_map, first in (("IFM", 0x00), ("OFM", 0x10), ("IFM2", 0x80))
        for name, code in _numbered(
            _WIDE | first, "BASE0 BASE1 BASE2 BASE3 STRIDE_X STRIDE_Y STRIDE_C"
        ).items()
    },
    **_numbered(_WIDE | 0x20, "WEIGHT_BASE WEIGHT_LENGTH SCALE_BASE SCALE_LENGTH"),
    **_numbered(_WIDE | 0x24, "OFM_SCALE OPA_SCALE OPB_SCALE"),
    **_numbered(_WIDE | 0x30, "DMA0_SRC DMA0_DST DMA0_LEN DMA0_SKIP0 DMA0_SKIP1"),
}
_NAMES = {code: name for name, code in (ACTIONS | REGISTERS).items()}

_FOURCC = int.from_bytes(b"COP1", "little")
_CONFIGURE, _RUN, _NO_OP = 1, 2, 5
"""The driver's actions, in the low byte of a word."""
_ARCHITECTURE = 0x10066001
_MOST_WORDS = (1 << 24) - 1


class Command(NamedTuple):
    position: int
    """In words, from the first command."""
    name: str
    value: int
    """The parameter. If a word of data follows, that word, with the parameter above it."""

    @property
    def title(self) -> str:
        return f"{self.name} at word {self.position}"

    @property
    def words(self) -> int:
        return 2 if REGISTERS.get(self.name, 0) & _WIDE else 1


class Action(NamedTuple):
    """A command that is no register's, with the registers that it depends on."""

    name: str
    parameter: int = 0
    registers: Mapping[str, int] = {}
    unused: Collection[str] = ()
    """Those of them that may keep an earlier value."""


def _configuration(chip: Chip) -> int:
    return chip.macs.bit_length() - 1 | chip.banks << 8


def unpack_payload(payload: bytes) -> tuple[Chip, list[Command]]:
    """The chip that a payload is for, and its commands."""
    words = struct.unpack_from(f"<{len(payload) // 4}I", payload)
    if words[:1] != (_FOURCC,):
        raise NpucError(
            "the Ethos-U payload does not start with COP1, the only wrapper npuc reads"
            + "; run Vela without --cop-format COP2" * payload.startswith(b"COP2")
        )
    at, chip = 1, None
    while at < len(words) and (kind := words[at] & 0xFF) != _RUN:
        if kind == _CONFIGURE and at + 2 < len(words):
            chip, at = _chip_of(words[at + 1]), at + 2
        elif kind != _NO_OP:
            raise NpucError(f"the Ethos-U payload has the unknown driver action {kind}")
        at += 1
    length = (words[at] >> 16 | (words[at] & 0xFF00) << 8) if at < len(words) else 0
    if chip is None or not 0 < length < len(words) - at:
        raise NpucError("the Ethos-U payload is truncated, or names no chip")
    if 4 * (at + 1) % ALIGNMENT:
        raise NpucError(f"the commands of the Ethos-U payload are not aligned to {ALIGNMENT} bytes")
    return chip, list(_commands(words[at + 1 : at + 1 + length]))


def _chip_of(configuration: int) -> Chip:
    product, macs = configuration >> 28, 1 << (configuration & 15)
    if product or macs not in CHIPS:
        name = {0: "U55", 1: "U65", 2: "U85"}.get(product, f"product {product}")
        raise NpucError(
            f"it was compiled for an Ethos-{name} with {macs} MACs; npuc simulates "
            + " and ".join(chip.target for chip in CHIPS.values())
        )
    if configuration & 0xFF0F != _configuration(chip := CHIPS[macs]):
        raise NpucError(
            f"it asks for {configuration >> 8 & 255} KiB of SHRAM, and the chip has {chip.banks}"
        )
    return chip


def _commands(words: tuple[int, ...]) -> Iterator[Command]:
    at = 0
    while at < len(words):
        code, value = words[at] & 0xFFFF, words[at] >> 16
        if code not in _NAMES:
            raise NpucError(f"word {at} of the command stream has the unknown code {code:#06x}")
        if code & _WIDE:
            if at + 1 == len(words):
                raise NpucError("the command stream ends inside a command")
            value = value << 32 | words[at + 1]
        yield (command := Command(at, _NAMES[code], value))
        at += command.words


def pack_payload(chip: Chip, actions: Iterable[Action]) -> bytes:
    """Sets only the registers that change, and ends with STOP."""
    words, state = list[int](), dict[str, int]()
    for name, parameter, registers, unused in (*actions, Action("STOP", 0xFFFF)):
        for register, value in registers.items():
            if register not in state or (state[register] != value and register not in unused):
                state[register] = value
                words += _words(register, value)
        words.append(ACTIONS[name] | parameter << 16)
    if len(words) > _MOST_WORDS:
        raise NpucError(
            f"the command stream has {len(words):,} words; the limit is {_MOST_WORDS:,}"
        )
    header = [_FOURCC, 0x00100000 | _CONFIGURE, _configuration(chip), _ARCHITECTURE, *[_NO_OP] * 3]
    header.append(_RUN | len(words) >> 16 << 8 | (len(words) & 0xFFFF) << 16)
    return struct.pack(f"<{len(header) + len(words)}I", *header, *words)


def _words(register: str, value: int) -> list[int]:
    code = REGISTERS[register]
    bits = 48 if code & _WIDE else 16
    if not -1 << bits - 1 <= value < 1 << bits:
        raise NpucError(f"{value:,} does not fit the register {register}")
    value &= (1 << bits) - 1
    return [code | value >> 32 << 16, value & 0xFFFFFFFF] if code & _WIDE else [code | value << 16]


def signed(value: int, bits: int) -> int:
    """The low bits of a register, as two's complement."""
    return (value + (1 << bits - 1) & (1 << bits) - 1) - (1 << bits - 1)
