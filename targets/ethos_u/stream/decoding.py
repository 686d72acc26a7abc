"""From register writes to the simulator's common instructions."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ....isa.instructions import Call, Instruction, Wait
from ....isa.strides import Blocked
from ....isa.views import ITEM_BYTES, DType, Ring, View, packed_strides, specs
from ....kernels import Kernel, Shape
from ....kernels.movement import Copy
from ....simulator import Fault
from ....support.errors import NpucError, error_context
from ..chip import (
    BANK_BYTES,
    BRICK,
    KERNELS_IN_FLIGHT,
    TABLE_BYTES,
    TABLE_SLOT,
    TRANSFERS_IN_FLIGHT,
    Chip,
    ceil_div,
)
from ..machine import DMA, NPU, TABLES
from ..operations import Conv, Depthwise, Elementwise, Operation, Pool, Windowed, table_spec
from ..operations.elementwise import SCALED_MODES, UNARY_MODES
from ..operations.windowed import RECORD_BYTES
from . import fields
from .commands import REGISTERS, Command, signed, unpack_payload

T = TypeVar("T")


class Region(NamedTuple):
    """Where the driver points one of the chip's base addresses."""

    memory: str
    address: int
    size: int
    writable: bool = True


class Registers(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise Fault("malformed", f"it needs {name}, which the stream has not set")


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

    @property
    def title(self) -> str:
        return _title(self.command)


def _title(command: Command) -> str:
    return f"{command.name} at word {command.position}"


def decode_stream(payload: bytes, regions: Sequence[Region]) -> tuple[Chip, list[Work]]:
    """Raises `Fault` for a register with a reserved value, or a view outside its region."""
    chip, commands = unpack_payload(payload)
    registers, waits, start, found = Registers(), list[Command](), 0, list[Work]()
    drained = False
    for command in commands:
        if command.name in REGISTERS:
            registers[command.name] = command.value
        elif command.name == "STOP":
            return chip, found
        elif command.name.endswith("_WAIT"):
            waits.append(command)
            drained |= command == command._replace(name="KERNEL_WAIT", value=0)
        elif command.name not in ("IRQ", "PMU_MASK"):
            with error_context(_title(command)):
                parts = _Decoder(chip, registers, regions).decode(command, drained)
            size, start = command.position + 1 - start, command.position + 1
            found.append(Work(command, Registers(registers), *parts, tuple(waits), size))
            waits, drained = [], drained and command.name == "DMA_START"
    raise Fault("malformed", "the command stream has no STOP")


def to_commands(work: Work, layer: int, commands_in: str) -> Iterator[Instruction | Wait]:
    """One processor issues all commands in order, so a wait holds up both engines. It also stops
    when too much is in flight, which orders work without any wait in the stream."""
    for wait in work.waits:
        on = NPU if wait.name == "KERNEL_WAIT" else DMA
        yield from (Wait(engine, on, wait.value & 15) for engine in (NPU, DMA))
    if isinstance(work.kernel, Operation):
        yield Wait(engine := NPU, DMA, TRANSFERS_IN_FLIGHT)
    else:
        yield Wait(engine := DMA, NPU, KERNELS_IN_FLIGHT)
    call, fetch = Call(work.kernel.name, work.kernel.parameters()), (commands_in, 4 * work.words)
    yield Instruction(work.kernel.unit, engine, call, work.inputs, work.outputs, layer, fetch)


def _choice(options: Sequence[T | None], number: int, field: str) -> T:
    if number >= len(options) or (chosen := options[number]) is None:
        raise Fault("malformed", f"{field} has the reserved value {number}")
    return chosen


_Parts = tuple[Kernel, tuple[View, ...], tuple[View, ...]]


class _Decoder:
    """Reads only the registers that an operation uses. The others may be stale."""

    def __init__(self, chip: Chip, registers: Registers, regions: Sequence[Region]) -> None:
        self.chip, self.registers, self.regions = chip, registers, regions

    def decode(self, command: Command, drained: bool) -> _Parts:
        if command.name == "DMA_START":
            return self._transfer()
        r = self.registers
        shape = 1, *(r[f"OFM_{axis}_M1"] + 1 for axis in fields.AXES)
        ofm = self._whole("OFM", shape)
        settings, table = self._output_stage(ofm.dtype)
        if drained:  # Nothing is left to overlap with.
            settings["blockdep"] = 0
        if command.name == "ELEMENTWISE":
            kernel, inputs = self._elementwise(command.value, shape, settings)
        else:
            kernel, inputs = self._windowed(command, shape, settings)
        try:
            kernel.verify(specs((*inputs, *table)), [ofm.spec])
        except NpucError as error:
            raise Fault("malformed", str(error)) from None
        return kernel, (*inputs, *table), (ofm,)

    def _transfer(self) -> _Parts:
        r, views = self.registers, list[View]()
        for end in ("SRC", "DST"):
            region, address, length = r[f"DMA0_{end}_REGION"], r[f"DMA0_{end}"], r["DMA0_LEN"]
            if region >> 9:
                raise Fault("past limits", "the U55 has only one-dimensional transfers")
            view = View("", address, "uint8", (length,), (1,))
            if region & fields.SHRAM:
                views.append(self._in_tables(view, address - self.chip.table_bank * BANK_BYTES))
            else:
                views.append(self._in_region(view, f"DMA0_{end}_REGION", writes=end == "DST"))
        return Copy(), (views[0],), (views[1],)

    def _output_stage(self, dtype: DType) -> tuple[dict[str, Any], list[View]]:
        r = self.registers
        function = r["ACTIVATION"] & 31
        clip = _choice(fields.CLIP_TYPES, r["ACTIVATION"] >> 12 & 7, "ACTIVATION's clip range")
        settings: dict[str, Any] = {
            "ifm_zero": self._number("IFM_ZERO_POINT", self._dtype("IFM")),
            "ofm_zero": self._number("OFM_ZERO_POINT", dtype),
            "rounding": _choice(
                fields.ROUNDINGS, r["OFM_PRECISION"] >> 14, "OFM_PRECISION's rounding"
            ),
            "clamp": tuple(self._number(f"ACTIVATION_{x}", clip or dtype) for x in ("MIN", "MAX")),
            "clip": clip,
            "block": tuple(r[f"OFM_BLK_{axis}_M1"] + 1 for axis in fields.AXES),
            "blockdep": r["BLOCKDEP"],
        }
        if function < fields.FIRST_TABLE:
            return settings | {
                "activation": _choice(fields.ACTIVATIONS, function, "ACTIVATION")
            }, []
        shape, entry = table_spec(dtype)
        table = View(
            "", 0, "int16" if entry == "int16" else dtype, shape, packed_strides(shape, entry)
        )
        address = (function - fields.FIRST_TABLE) * TABLE_SLOT
        return settings | {"activation": "table"}, [self._in_tables(table, address)]

    def _elementwise(
        self, number: int, shape: Shape, settings: dict[str, Any]
    ) -> tuple[Operation, list[View]]:
        r, inputs = self.registers, [self._whole("IFM", shape)]
        mode = _choice(fields.ELEMENTWISE_MODES, number, "the element-wise mode")
        if mode in SCALED_MODES:
            settings["scale"] = self._global_scale()
        if mode in ("add", "sub"):
            rescaled = _choice(
                fields.RESCALED_OPERANDS, r["IFM_PRECISION"] >> 8 & 3, "IFM_PRECISION's scale mode"
            )
            if rescaled:
                rounding = _choice(
                    fields.ROUNDINGS, r["IFM_PRECISION"] >> 14, "IFM_PRECISION's rounding"
                )
                settings |= {
                    "rescaled": rescaled,
                    "a_scale": self._scale("OPA_SCALE"),
                    "operand_rounding": rounding,
                }
            else:
                settings |= {
                    "a_scale": (r["OPA_SCALE"] & 0xFFFF, 0),
                    "b_scale": r["OPB_SCALE"] & 0xFFFF,
                }
        if mode not in UNARY_MODES:
            broadcast, dtype = r["IFM2_BROADCAST"], self._dtype("IFM2")
            settings["swapped"] = bool(broadcast & fields.SWAPPED)
            settings["ifm2_zero"] = self._number("IFM2_ZERO_POINT", dtype)
            if broadcast & fields.SCALAR:
                settings["scalar"] = self._number("IFM2_SCALAR", dtype)
            else:
                sizes = (1 if broadcast >> axis & 1 else n for axis, n in enumerate(shape[1:]))
                inputs.append(self._whole("IFM2", (1, *sizes)))
        return Elementwise(mode=mode, **settings), inputs

    def _windowed(
        self, command: Command, shape: Shape, settings: dict[str, Any]
    ) -> tuple[Operation, list[View]]:
        r, name = self.registers, command.name
        bits = r["KERNEL_STRIDE"]
        if bits >> 5 & 1:
            raise Fault(
                "past limits", "npuc simulates sub-kernels of 8x8, and KERNEL_STRIDE asks for 4x4"
            )
        dilation = (bits >> 4 & 1) + 1, (bits >> 3 & 1) + 1
        reaches = r["KERNEL_HEIGHT_M1"], r["KERNEL_WIDTH_M1"]
        if any(reach % step for reach, step in zip(reaches, dilation, strict=True)):
            raise Fault("malformed", "the kernel's size does not suit its dilation")
        settings |= {
            "size": (reaches[0] // dilation[0] + 1, reaches[1] // dilation[1] + 1),
            "stride": ((bits >> 1 & 1 | bits >> 8 & 14) + 1, (bits & 1 | bits >> 5 & 14) + 1),
            "dilation": dilation,
            "padding": tuple(r[pad] for pad in fields.PADS),
            "upscale": _choice(fields.UPSCALINGS, r["IFM_UPSCALE"], "IFM_UPSCALE"),
            "accumulator_bits": _choice(fields.ACCUMULATOR_BITS, r["ACC_FORMAT"], "ACC_FORMAT"),
        }
        kind: type[Windowed] = {"CONV": Conv, "DEPTHWISE": Depthwise, "POOL": Pool}[name]
        constants: list[View] = []
        if kind is Pool:
            settings["mode"] = _choice(fields.POOL_MODES, command.value, "the pooling mode")
            settings["scale"] = self._global_scale()
        else:
            constants = self._weights_and_scales(shape[3])
            settings |= {"part_kernel": bool(bits & 4)} if kind is Conv else {}
        kernel = kind(**settings)
        sizes = [ceil_div(reach, kernel.factor) for reach in kernel.reach(shape)]
        if min(sizes) < 1:
            raise Fault("malformed", "its padding leaves no input")
        reduces = kind is Conv or settings.get("mode") == "reduce_sum"
        depth = r["IFM_DEPTH_M1"] + 1 if reduces else shape[3]
        (_, ifm), *others = self._pieces("IFM", (1, *sizes, depth)).items()
        kernel = kind(**settings, tiles=tuple(origin for origin, _ in others))
        return kernel, [ifm, *constants, *(view for _, view in others)]

    def _weights_and_scales(self, channels: int) -> list[View]:
        r = self.registers
        if r["OFM_PRECISION"] & fields.GLOBAL_SCALE:
            raise Fault("past limits", "npuc simulates convolutions only with scales by channel")
        if r["SCALE_LENGTH"] < channels * RECORD_BYTES:
            problem = f"SCALE_LENGTH is {r['SCALE_LENGTH']}, too short for {channels} channels"
            raise Fault("malformed", problem)
        weights = View("", r["WEIGHT_BASE"], "uint8", (r["WEIGHT_LENGTH"],), (1,))
        scales = View("", r["SCALE_BASE"], "uint8", (channels, RECORD_BYTES), (RECORD_BYTES, 1))
        return [self._in_region(weights, "WEIGHT_REGION"), self._in_region(scales, "SCALE_REGION")]

    def _whole(self, name: str, shape: Shape) -> View:
        view, *others = self._pieces(name, shape).values()
        if others:
            raise Fault(
                "past limits", f"npuc simulates tiles of an {name} only as a rolling buffer here"
            )
        return view

    def _pieces(self, name: str, shape: Shape) -> dict[tuple[int, int], View]:
        """A feature map's tiles by their first row and column. A rolling buffer is one view."""
        r, dtype = self.registers, self._dtype(name)
        (_, height, width, depth), item = shape, ITEM_BYTES[dtype]
        row = signed(r[f"{name}_STRIDE_Y"], 32)
        if r[f"{name}_PRECISION"] & fields.NHCWB16:
            column = BRICK * item
            channel = Blocked(BRICK, item, r[f"{name}_STRIDE_C"]) if depth > BRICK else item
        else:
            column, channel = signed(r[f"{name}_STRIDE_X"], 32), item
        left = min(r[f"{name}_WIDTH0_M1"] + 1, width)
        pieces: dict[tuple[int, int], View] = {}
        for side, columns in enumerate((range(left), range(left, width))):
            top = min(r[f"{name}_HEIGHT{side}_M1"] + 1, height) if columns else 0
            for below, rows in enumerate((range(top), range(top, height))):
                if rows and columns:
                    size, strides = (1, len(rows), len(columns), depth), (0, row, column, channel)
                    view = View("", r[f"{name}_BASE{2 * below + side}"], dtype, size, strides)
                    if fault := view.fault():
                        raise Fault("malformed", f"{name}: {fault}")
                    pieces[rows.start, columns.start] = self._in_region(
                        view, f"{name}_REGION", writes=name == "OFM"
                    )
        if left == width and len(pieces) == 2 and row > 0:
            upper, lower = pieces.values()
            start, rest = divmod(upper.address - lower.address, row)
            if not rest and start >= lower.shape[1]:
                return {
                    (0, 0): lower._replace(shape=shape, ring=Ring(1, start + upper.shape[1], start))
                }
        return pieces

    def _dtype(self, name: str) -> DType:
        precision = self.registers[f"{name}_PRECISION"]
        size = precision >> (1 if name == "OFM" else 2) & 3
        return _choice(fields.TYPES, 2 * size + (precision & 1), f"{name}_PRECISION's type")

    def _number(self, register: str, dtype: str) -> int:
        value = self.registers[register]
        return value if dtype == "uint16" else signed(value, 16)

    def _scale(self, register: str) -> tuple[int, int]:
        shift, multiplier = divmod(self.registers[register], 1 << 32)
        return multiplier, shift

    def _global_scale(self) -> tuple[int, int]:
        uses = self.registers["OFM_PRECISION"] & fields.GLOBAL_SCALE
        return self._scale("OFM_SCALE") if uses else (1, 0)

    def _in_region(self, view: View, register: str, writes: bool = False) -> View:
        number, (start, end) = self.registers[register], view.bounds
        if number >= len(self.regions):
            raise Fault(
                "out of bounds",
                f"{register} is {number}, and the operator has {len(self.regions)} regions",
            )
        region = self.regions[number]
        if start < 0 or end > region.size:
            raise Fault(
                "out of bounds",
                f"it reaches bytes {start:,} to {end:,} of region {number} "
                f"({register}), which has {region.size:,}",
            )
        if writes and not region.writable:
            raise Fault("out of bounds", f"it writes to region {number}, which holds constants")
        return view._replace(memory=region.memory, address=region.address + view.address)

    def _in_tables(self, view: View, address: int) -> View:
        if not 0 <= address <= TABLE_BYTES - view.bytes:
            raise Fault(
                "out of bounds",
                f"it reaches outside the tables, the last {TABLE_BYTES} bytes of the SHRAM",
            )
        return view._replace(memory=TABLES, address=address)
