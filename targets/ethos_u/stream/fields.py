"""The numbers that registers give to each choice. A choice's number is its index."""

POOL_MODES = ("max", "average", "reduce_sum")
ELEMENTWISE_MODES = ("mul", "add", "sub", "min", "max", "lrelu", "abs", "clz", "shr", "shl")
ROUNDINGS = ("double", "truncate", "natural")
UPSCALINGS = ("", "nearest", "zeros")
RESCALED_OPERANDS = ("", "a", "b")
ACCUMULATOR_BITS = (32, 40, 16)
ACTIVATIONS = ("", None, None, "tanh", "sigmoid")
FIRST_TABLE = 16
"""The activation that reads table slot 0."""
CLIP_TYPES = ("", None, "uint8", "int8", None, "int16")
TYPES = ("uint8", "int8", "uint16", "int16", None, "int32")
"""By twice the field for the size, plus the bit for the sign."""
NHCWB16 = 1 << 6
GLOBAL_SCALE = 1 << 8
SWAPPED, SCALAR = 1 << 6, 1 << 7
"""Bits of IFM2_BROADCAST. Bits 0 to 2 broadcast the height, the width and the depth."""
SHRAM = 1 << 8
"""In the region of a transfer."""
PADS = ("IFM_PAD_TOP", "IFM_PAD_BOTTOM", "IFM_PAD_LEFT", "IFM_PAD_RIGHT")
AXES = ("HEIGHT", "WIDTH", "DEPTH")
