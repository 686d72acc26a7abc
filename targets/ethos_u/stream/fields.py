"""The registers' fields, and the numbers that they give to each choice, which is its index."""

from ....kernels.windows import Pair

POOL_MODES = ("max", "average", "reduce_sum")
ELEMENTWISE_MODES = ("mul", "add", "sub", "min", "max", "lrelu", "abs", "clz", "shr", "shl")
ROUNDINGS = ("double", "truncate", "natural")
UPSCALINGS = ("", "nearest", "zeros")
RESCALED_OPERANDS = ("", "a", "b")
ACCUMULATOR_BITS = (32, 40)
"""The third format is a float, which Vela never uses."""
ACTIVATIONS = ("", None, None, "tanh", "sigmoid")
FIRST_TABLE = 16
"""The activation that reads table slot 0."""
CLIP_TYPES = ("", None, "uint8", "int8", None, "int16")
TYPES = ("uint8", "int8", None, "int16", None, "int32")
"""By twice the field for the size, plus the bit for the sign. No TFLite model has the others."""
NHCWB16 = 1 << 6
GLOBAL_SCALE = 1 << 8
SWAPPED, SCALAR = 1 << 6, 1 << 7
"""Bits of IFM2_BROADCAST. Bits 0 to 2 broadcast the height, the width and the depth."""
SHRAM = 1 << 8
"""In the region of a transfer."""
PADS = ("IFM_PAD_TOP", "IFM_PAD_BOTTOM", "IFM_PAD_LEFT", "IFM_PAD_RIGHT")
AXES = ("HEIGHT", "WIDTH", "DEPTH")
USED_BITS = {
    **dict.fromkeys(("CONV", "DEPTHWISE", "DMA_START", "PARALLEL_MODE"), 0),
    **dict.fromkeys(("DMA_WAIT", "KERNEL_WAIT", "BLOCKDEP"), 3),
    **dict.fromkeys(("IFM_IB_END", "IFM2_IB_START", "AB_START"), 63),
    **dict.fromkeys(("DMA0_SRC_REGION", "DMA0_DST_REGION"), SHRAM | 7),
    **dict.fromkeys(("OFM_SCALE", "OPA_SCALE"), (1 << 38) - 1),
    "OPB_SCALE": 0xFFFF,
    "SCALE_LENGTH": (1 << 20) - 1,
    "IFM_PRECISION": 0xC34D,
    "IFM2_PRECISION": 0x004D,
    "OFM_PRECISION": 0xC147,
    "IFM2_BROADCAST": SWAPPED | SCALAR | 7,
    "KERNEL_STRIDE": 0x025F,
    "ACTIVATION": 0x701F,
}
"""Of the commands whose other bits would go unnoticed. Those are reserved, or select what Vela
never uses on this chip: a second core, transfers with strides, and sub-kernels of 4x4."""


def type_number(register: str, precision: int) -> int:
    """The index into `TYPES`. The OFM has its size one bit lower than the inputs."""
    return 2 * (precision >> (1 if register == "OFM_PRECISION" else 2) & 3) + (precision & 1)


def pack_kernel_stride(stride: Pair, dilation: Pair, part_kernel: bool) -> int:
    down, across = (x - 1 for x in stride)
    strides = across & 1 | (down & 1) << 1 | across >> 1 << 6 | down >> 1 << 9
    return strides | part_kernel << 2 | dilation[1] - 1 << 3 | dilation[0] - 1 << 4


def unpack_kernel_stride(bits: int) -> tuple[Pair, Pair, bool]:
    stride = (bits >> 1 & 1 | bits >> 8 & 14) + 1, (bits & 1 | bits >> 5 & 14) + 1
    return stride, ((bits >> 4 & 1) + 1, (bits >> 3 & 1) + 1), bool(bits & 4)
