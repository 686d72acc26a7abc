"""From the registers to one operation's kernel and views.

An operation reads only the registers that it uses. The others may be stale.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ....isa.views import View, specs
from ....kernels import Kernel, Shape
from ....kernels.movement import Copy
from ....simulator import Fault
from ....support.errors import NpucError
from ..chip import ceil_div
from ..operations import Conv, Depthwise, Elementwise, Operation, Pool, Scale, Weighted, Windowed
from ..operations.elementwise import SCALED_MODES, UNARY_MODES
from . import fields
from .commands import Command
from .operands import Operands
from .registers import Registers, choose

Parts = tuple[Kernel, tuple[View, ...], tuple[View, ...]]
"""A kernel, its inputs and its outputs."""
_Settings = dict[str, Any]
_Decode = Callable[[Command, Operands, Shape, _Settings], tuple[Operation, list[View]]]


def decode_transfer(operands: Operands) -> Parts:
    return Copy(), (operands.transfer_end("SRC"),), (operands.transfer_end("DST"),)


def decode_operation(command: Command, operands: Operands, drained: bool) -> Parts:
    r = operands.registers
    ofm = operands.feature_map("OFM", (1, *r.sizes("OFM")))
    settings = _common(r) | {"blockdep": 0 if drained else r["BLOCKDEP"]}
    decode: _Decode = _elementwise if command.name == "ELEMENTWISE" else _windowed
    kernel, inputs = decode(command, operands, ofm.shape, settings)
    if kernel.activation == "table":
        inputs.append(operands.table((r["ACTIVATION"] & 31) - fields.FIRST_TABLE))
    try:
        kernel.verify(specs(inputs), [ofm.spec])
    except NpucError as error:
        raise Fault("malformed", str(error)) from None
    return kernel, tuple(inputs), (ofm,)


def _common(r: Registers) -> _Settings:
    has_table = r["ACTIVATION"] & fields.FIRST_TABLE
    return {
        "ifm_zero": r.number("IFM_ZERO_POINT"),
        "ofm_zero": r.number("OFM_ZERO_POINT"),
        "rounding": r.choice("OFM_PRECISION", fields.ROUNDINGS, 14, 2),
        "clamp": (r.number("ACTIVATION_MIN"), r.number("ACTIVATION_MAX")),
        "clip": r.choice("ACTIVATION", fields.CLIP_TYPES, 12, 3),
        "activation": "table" if has_table else r.choice("ACTIVATION", fields.ACTIVATIONS, 0, 5),
        "block": r.sizes("OFM_BLK"),
    }


def _global_scale(r: Registers) -> Scale:
    if not r["OFM_PRECISION"] & fields.GLOBAL_SCALE:
        raise Fault("past limits", "npuc simulates scales by channel only in convolutions")
    return r.scale("OFM_SCALE")


def _elementwise(
    command: Command, operands: Operands, shape: Shape, settings: _Settings
) -> tuple[Operation, list[View]]:
    r, inputs = operands.registers, [operands.feature_map("IFM", shape)]
    mode = choose(fields.ELEMENTWISE_MODES, command.value, "the element-wise mode")
    if r.get("IFM_UPSCALE"):
        raise Fault("past limits", "npuc simulates upscaling only under a window")
    if mode in SCALED_MODES:
        settings["scale"] = _global_scale(r)
    if mode in ("add", "sub"):
        settings |= _operand_scales(r)
    if mode not in UNARY_MODES:
        broadcast = r["IFM2_BROADCAST"]
        settings["swapped"] = bool(broadcast & fields.SWAPPED)
        settings["ifm2_zero"] = r.number("IFM2_ZERO_POINT")
        if broadcast & fields.SCALAR:
            settings["scalar"] = r.number("IFM2_SCALAR")
        else:
            sizes = (1 if broadcast >> axis & 1 else n for axis, n in enumerate(shape[1:]))
            inputs.append(operands.feature_map("IFM2", (1, *sizes)))
    return Elementwise(mode=mode, **settings), inputs


def _operand_scales(r: Registers) -> _Settings:
    if rescaled := r.choice("IFM_PRECISION", fields.RESCALED_OPERANDS, 8, 2):
        rounding = r.choice("IFM_PRECISION", fields.ROUNDINGS, 14, 2)
        return {"rescaled": rescaled, "a_scale": r.scale("OPA_SCALE"), "operand_rounding": rounding}
    return {"a_scale": r.scale("OPA_SCALE"), "b_scale": r["OPB_SCALE"]}


def _window(r: Registers) -> _Settings:
    stride, dilation, _ = fields.unpack_kernel_stride(r["KERNEL_STRIDE"])
    reaches = r["KERNEL_HEIGHT_M1"], r["KERNEL_WIDTH_M1"]
    if any(reach % step for reach, step in zip(reaches, dilation, strict=True)):
        raise Fault("malformed", "the kernel's size does not suit its dilation")
    return {
        "size": (reaches[0] // dilation[0] + 1, reaches[1] // dilation[1] + 1),
        "stride": stride,
        "dilation": dilation,
        "padding": tuple(r[pad] for pad in fields.PADS),
        "upscale": r.choice("IFM_UPSCALE", fields.UPSCALINGS),
        "accumulator_bits": r.choice("ACC_FORMAT", fields.ACCUMULATOR_BITS),
    }


def _windowed_kernel(command: Command, r: Registers, settings: _Settings) -> Windowed:
    if command.name == "POOL":
        pool = Pool(mode=choose(fields.POOL_MODES, command.value, "the pooling mode"), **settings)
        # These ignore OFM_SCALE, as Vela 5.0 gives a maximum the scale of an average.
        unscaled = pool.mode == "max" or pool.divides
        return pool if unscaled else replace(pool, scale=_global_scale(r))
    if r["OFM_PRECISION"] & fields.GLOBAL_SCALE:
        raise Fault("past limits", "npuc simulates convolutions only with scales by channel")
    if command.name == "CONV":
        *_, part_kernel = fields.unpack_kernel_stride(r["KERNEL_STRIDE"])
        return Conv(part_kernel=part_kernel, **settings)
    return Depthwise(**settings)


def _windowed(
    command: Command, operands: Operands, shape: Shape, settings: _Settings
) -> tuple[Operation, list[View]]:
    r = operands.registers
    kernel = _windowed_kernel(command, r, settings | _window(r))
    sizes = [ceil_div(reach, kernel.factor) for reach in kernel.reach(shape)]
    if min(sizes) < 1:
        raise Fault("malformed", "its padding leaves no input")
    reduces = isinstance(kernel, Conv) or (isinstance(kernel, Pool) and kernel.mode == "reduce_sum")
    depth = r["IFM_DEPTH_M1"] + 1 if reduces else shape[3]
    tiles = operands.tiles("IFM", (1, *sizes, depth))
    constants = operands.weights_and_scales(shape[3]) if isinstance(kernel, Weighted) else []
    inputs = [tiles.pop((0, 0)), *constants, *tiles.values()]
    return replace(kernel, tiles=tuple(tiles)), inputs
