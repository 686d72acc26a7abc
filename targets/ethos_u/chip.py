"""The two sizes of the chip, and how an operation's blocks fit its local memory, the SHRAM.

Every number is published, in the source of Vela 5.2.0.
"""

from typing import NamedTuple

from ...isa.views import align

Block = tuple[int, int, int]
"""Height, width and depth."""

ALIGNMENT = 16
"""Of regions, weights, scales, transfers and NHCWB16 feature maps, in bytes."""
BRICK = 16
"""The channels that NHCWB16 stores together."""
LONGEST_AXIS = 1 << 16
"""Of a feature map."""
MOST_STRIDE = 3
MOST_DILATION = 2
MOST_PADDING = 127
"""Before the input. After it, there may be one more."""
TALLEST_POOL = 256
TALLEST_FILTER = 64
"""With its dilation. A filter or a pool covers at most the square of its greatest height."""
LARGEST_BLOCK: Block = (32, 64, 128)
SUBKERNEL = 8
"""A larger window is worked through in squares of this side."""
BANK_BYTES = 1024
OUTPUT_BANKS = 2
"""The first banks of the SHRAM, which hold results on their way out."""
TABLE_BYTES = 2048
"""The end of the SHRAM, which holds lookup tables."""
TABLE_SLOT = 256
KERNELS_IN_FLIGHT = 2
TRANSFERS_IN_FLIGHT = 1
MOST_BLOCKDEP = 3


class Chip(NamedTuple):
    macs: int
    micro_block: Block
    """The outputs that the multipliers work on together."""
    banks: int
    granule: int
    """An input buffer of 8 or 16 bits takes a multiple of this many banks."""
    wide_granule: int
    """The same for an input of 32 bits, and for accumulators of 32."""
    granule_40: int
    """The same for accumulators of 40 bits."""

    @property
    def target(self) -> str:
        return f"ethos-u55-{self.macs}"

    @property
    def table_bank(self) -> int:
        return self.banks - TABLE_BYTES // BANK_BYTES

    def input_banks(self, block: Block, bits: int) -> int:
        height, width, depth = block
        size = height * width * align(depth * bits // 8, 8)
        return _double_buffered(size, self.wide_granule if bits == 32 else self.granule)

    def accumulator_banks(self, block: Block, bits: int) -> int:
        height, width, depth = block
        granule = self.granule_40 if bits == 40 else self.wide_granule
        return _double_buffered(height * width * align(depth, 8) * bits // 8, granule)


CHIPS = {
    128: Chip(128, (1, 2, 8), banks=24, granule=4, wide_granule=8, granule_40=12),
    256: Chip(256, (2, 2, 8), banks=48, granule=8, wide_granule=16, granule_40=20),
}


def _double_buffered(size: int, granule: int) -> int:
    return align(2 * ceil_div(size, BANK_BYTES), granule)


def ceil_div(size: int, divisor: int) -> int:
    return -(-size // divisor)
