"""The registers' fields, and the numbers that they give to each choice, which is its index."""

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
