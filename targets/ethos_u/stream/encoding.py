"""From common instructions to register writes."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

from ....isa.disassembler import describe_view
from ....isa.instructions import Instruction, Wait
from ....isa.strides import Blocked
from ....isa.views import ITEM_BYTES, View, align, specs
from ....kernels import build_kernel
from ....kernels.base import require
from ....kernels.rounding import INTEGERS
from ....support.errors import NpucError, error_context
from ..chip import (
    ALIGNMENT,
    BANK_BYTES,
    BRICK,
    KERNELS_IN_FLIGHT,
    OUTPUT_BANKS,
    TABLE_SLOT,
    TRANSFERS_IN_FLIGHT,
    Chip,
)
from ..machine import DMA, NPU, TABLES
from ..operations import Conv, Elementwise, Operation, Pool, Scale, Weighted, Windowed
from ..operations.elementwise import SCALED_MODES, UNARY_MODES
from . import fields
from .commands import Action, pack_payload

Locate = Callable[[View], tuple[int, int]]
"""The region that a view lies in, and the offset there of its `address`."""
_Registers = dict[str, int]
_SHRAM_REGION = fields.SHRAM | 3


def encode_stream(
    chip: Chip,
    commands: Iterable[Instruction | Wait],
    locate: Locate,
    names: Callable[[int], str] = str,
) -> bytes:
    """The payload for one section's commands. `names` gives a layer's name, for errors."""
    return pack_payload(chip, _actions(_Encoder(chip, locate), commands, names))


def _actions(
    encoder: "_Encoder", commands: Iterable[Instruction | Wait], names: Callable[[int], str]
) -> Iterator[Action]:
    """A wait is left out if the work that it is for must have ended already. The others come
    after the register writes, which then overlap with that work."""
    limits = {NPU: KERNELS_IN_FLIGHT, DMA: TRANSFERS_IN_FLIGHT}
    in_flight, waits = dict.fromkeys(limits, 0), list[Action]()
    for command in commands:
        if isinstance(command, Wait):
            if command.engine in limits and max(command.lag, 0) < in_flight.get(command.on, 0):
                in_flight[command.on] = max(command.lag, 0)
                name = "KERNEL_WAIT" if command.on == NPU else "DMA_WAIT"
                waits.append(Action(name, in_flight[command.on]))
            continue
        with error_context(names(command.layer)):
            action = encoder.action(command)
        action = action._replace(unused=_unused(action, command))
        yield from (action._replace(name=x.name, parameter=x.parameter) for x in waits)
        yield action
        in_flight[command.engine] = min(in_flight[command.engine] + 1, limits[command.engine])
        waits = []


def _unused(action: Action, instruction: Instruction) -> set[str]:
    """Vela's addressing uses no tile that a feature map does not reach, and no STRIDE_C in NHWC.
    Its streams also vary OPB_SCALE beside OPA's 32 bits."""
    r, names = action.registers, set[str]()
    views = zip(("OFM", "IFM", "IFM2"), (*instruction.outputs, *instruction.inputs), strict=False)
    for name, view in ((name, view) for name, view in views if f"{name}_BASE0" in r):
        wraps = r[f"{name}_HEIGHT0_M1"] + 1 < view.shape[1]
        bricks = r[f"{name}_PRECISION"] & fields.NHCWB16
        idle = ["BASE1", "BASE3", "HEIGHT1_M1"]
        idle += ["BASE2"] * (not wraps) + ["STRIDE_C"] * (not bricks)
        names |= {f"{name}_{register}" for register in idle}
    if action.name == "ELEMENTWISE" and r["IFM_PRECISION"] >> 8 & 3:
        names.add("OPB_SCALE")
    return names


def _scale(scale: Scale) -> int:
    return scale[1] << 32 | scale[0]


class _Encoder:
    def __init__(self, chip: Chip, locate: Locate) -> None:
        self.chip, self.locate = chip, locate

    def action(self, instruction: Instruction) -> Action:
        kernel = build_kernel(*instruction.call)
        inputs, ofm = instruction.inputs, instruction.outputs[0]
        if instruction.engine == DMA and kernel.name == "copy":
            return Action("DMA_START", 0, self._transfer(inputs[0], ofm))
        if not isinstance(kernel, Operation):
            raise NpucError(f"the chip has no command for {kernel.name}; run ethos-u-select")
        r = self._feature_map("IFM", inputs[0]) | self._feature_map("OFM", ofm)
        r |= {f"OFM_{axis}_M1": n - 1 for axis, n in zip(fields.AXES, ofm.shape[1:], strict=True)}
        r |= {"IFM_DEPTH_M1": inputs[0].shape[3] - 1, "IFM_ZERO_POINT": kernel.ifm_zero}
        r |= {"IFM_UPSCALE": fields.UPSCALINGS.index(getattr(kernel, "upscale", ""))}
        r |= self._output_stage(kernel, inputs[-1], ofm) | self._blocks(kernel, inputs, ofm)
        r["OFM_PRECISION"] |= fields.ROUNDINGS.index(kernel.rounding) << 14
        if isinstance(kernel, Elementwise):
            r = self._elementwise(kernel, inputs, r)
            return Action("ELEMENTWISE", fields.ELEMENTWISE_MODES.index(kernel.mode), r)
        assert isinstance(kernel, Windowed)
        r |= _window(kernel)
        if isinstance(kernel, Pool):
            r["OFM_PRECISION"] |= fields.GLOBAL_SCALE
            r["OFM_SCALE"] = _scale(kernel.scale)
            return Action("POOL", fields.POOL_MODES.index(kernel.mode), r)
        assert isinstance(kernel, Weighted)
        require(
            inputs[1].dtype == "uint8", "its weights are not encoded; run ethos-u-load-constants"
        )
        for name, view in (("WEIGHT", inputs[1]), ("SCALE", inputs[2])):
            r[f"{name}_REGION"], r[f"{name}_BASE"] = self.locate(view)
            r[f"{name}_LENGTH"] = align(view.bytes, ALIGNMENT)
        return Action("CONV" if isinstance(kernel, Conv) else "DEPTHWISE", 0, r)

    def _transfer(self, source: View, destination: View) -> _Registers:
        r = {"DMA0_LEN": align(source.bytes, ALIGNMENT)}
        for end, view in (("SRC", source), ("DST", destination)):
            whole = view.end - view.start == view.bytes and view.strides == source.strides
            require(whole, f"a transfer cannot move {describe_view(view)}, which has gaps")
            in_shram = _SHRAM_REGION, self.chip.table_bank * BANK_BYTES + view.address
            place = in_shram if view.memory == TABLES else self.locate(view)
            r[f"DMA0_{end}_REGION"], r[f"DMA0_{end}"] = place
        return r

    def _feature_map(self, name: str, view: View) -> _Registers:
        (_, height, width, depth), item = view.shape, ITEM_BYTES[view.dtype]
        _, row, column, channel = view.strides
        bricks = isinstance(channel, Blocked)
        if isinstance(channel, Blocked):
            valid = channel == (BRICK, item, channel.block_stride, 0) and column == BRICK * item
            channel = channel.block_stride
        else:
            valid = channel == item or depth == 1
        valid &= Blocked not in (type(row), type(column)) and (view.ring or (1,))[0] == 1
        require(valid, f"{describe_view(view)} is neither NHWC nor NHCWB16")
        row, column = cast("tuple[int, int]", (row, column))
        region, base = self.locate(view)
        start = view.ring.start if view.ring else 0
        top = min(view.ring.slots - start, height) if view.ring else height
        size, sign = divmod(fields.TYPES.index(view.dtype), 2)
        settings = {
            "REGION": region,
            "PRECISION": sign | size << (1 if name == "OFM" else 2) | fields.NHCWB16 * bricks,
            "BASE0": base + start * row,
            "BASE1": 0,
            "BASE2": base if view.ring else 0,
            "BASE3": 0,
            "HEIGHT0_M1": top - 1,
            "HEIGHT1_M1": top - 1,
            "WIDTH0_M1": width - 1,
            "STRIDE_Y": row,
            "STRIDE_X": column,
            "STRIDE_C": channel if bricks else item,
        }
        return {f"{name}_{register}": value for register, value in settings.items()}

    def _output_stage(self, kernel: Operation, table: View, ofm: View) -> _Registers:
        if kernel.activation == "table":
            placed = table.memory == TABLES and table.address % table.bytes == 0
            require(placed, "its table is not in a slot of the SHRAM; run ethos-u-load-constants")
            function = fields.FIRST_TABLE + table.address // TABLE_SLOT
        else:
            function = fields.ACTIVATIONS.index(kernel.activation)
        wide = ofm.dtype == "int32" and not kernel.clip
        low, high = INTEGERS["int16"] if wide else kernel.bounds(ofm.dtype)
        return {
            "OFM_ZERO_POINT": kernel.ofm_zero,
            "ACTIVATION": function | fields.CLIP_TYPES.index(kernel.clip) << 12,
            "ACTIVATION_MIN": low,
            "ACTIVATION_MAX": high,
        }

    def _blocks(self, kernel: Operation, inputs: tuple[View, ...], ofm: View) -> _Registers:
        if kernel.block is None:
            raise NpucError("it has no block; run ethos-u-plan")
        ifm, _, sums = kernel.shram_banks(self.chip, kernel.block, specs(inputs), ofm.spec)
        r = {f"OFM_BLK_{axis}_M1": n - 1 for axis, n in zip(fields.AXES, kernel.block, strict=True)}
        r |= {"AB_START": self.chip.table_bank - sums, "BLOCKDEP": kernel.blockdep}
        # An element-wise operation has no accumulators, but Vela sets their format by its input.
        bits = getattr(kernel, "accumulator_bits", 40 if inputs[0].dtype == "int16" else 32)
        r["ACC_FORMAT"] = fields.ACCUMULATOR_BITS.index(bits)
        if not isinstance(kernel, Elementwise):
            return r | {"IFM_IB_END": OUTPUT_BANKS + ifm}
        r["IFM_IB_END"] = self.chip.table_bank
        return r if kernel.mode in UNARY_MODES else r | {"IFM2_IB_START": OUTPUT_BANKS + ifm}

    def _elementwise(
        self, kernel: Elementwise, inputs: tuple[View, ...], r: _Registers
    ) -> _Registers:
        r["OFM_SCALE"] = _scale(kernel.scale)
        r["OFM_PRECISION"] |= fields.GLOBAL_SCALE * (kernel.mode in SCALED_MODES)
        if kernel.mode in ("add", "sub"):
            r |= {"OPA_SCALE": _scale(kernel.a_scale), "OPB_SCALE": kernel.b_scale}
            r["IFM_PRECISION"] |= fields.RESCALED_OPERANDS.index(kernel.rescaled) << 8
            r["IFM_PRECISION"] |= fields.ROUNDINGS.index(kernel.operand_rounding) << 14
        if kernel.mode in UNARY_MODES:
            return r
        r |= {
            "IFM2_ZERO_POINT": kernel.ifm2_zero,
            "IFM2_BROADCAST": fields.SWAPPED * kernel.swapped,
        }
        if kernel.scalar is not None:
            require(inputs[0].dtype != "int32", "a 32-bit operand cannot be a scalar in a register")
            r["IFM2_BROADCAST"] |= fields.SCALAR
            return r | {"IFM2_SCALAR": kernel.scalar, "IFM2_PRECISION": r["IFM_PRECISION"] & 15}
        sizes = zip(inputs[0].shape[1:], inputs[1].shape[1:], strict=True)
        r["IFM2_BROADCAST"] |= sum((a != b) << axis for axis, (a, b) in enumerate(sizes))
        return r | self._feature_map("IFM2", inputs[1])


def _window(kernel: Windowed) -> _Registers:
    require(not kernel.tiles, "npuc writes no input in several tiles")
    part_kernel = isinstance(kernel, Conv) and kernel.part_kernel
    return dict(zip(fields.PADS, kernel.padding, strict=True)) | {
        "KERNEL_HEIGHT_M1": kernel.window.reach(0) - 1,
        "KERNEL_WIDTH_M1": kernel.window.reach(1) - 1,
        "KERNEL_STRIDE": fields.pack_kernel_stride(kernel.stride, kernel.dilation, part_kernel),
    }
