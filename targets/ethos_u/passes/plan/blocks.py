"""The blocks that are worth timing for an operation."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from .....isa.views import align
from .....kernels import Spec
from .....kernels.base import require
from ...chip import LARGEST_BLOCK, OUTPUT_BANKS, Block, Chip, ceil_div
from ...operations import Operation

_DEPTHS = (16, 32, 64, 128)


def candidate_blocks(
    chip: Chip, kernel: Operation, inputs: Sequence[Spec], output: Spec
) -> list[Block]:
    """A few blocks that fit the SHRAM. For each depth they are the two that cover the output in the
    fewest passes, as each pass reads the weights again, and a smaller one, which starts sooner."""

    def fits(block: Block) -> bool:
        banks = kernel.shram_banks(chip, block, inputs, output)
        return OUTPUT_BANKS + sum(banks) <= chip.table_bank

    def passes_then_perimeter(block: Block) -> tuple[int, int]:
        return ceil_div(rows, block[0]) * ceil_div(columns, block[1]), block[0] + block[1]

    _, rows, columns, channels = output.shape
    heights = _even_sizes(rows, chip.micro_block[0], LARGEST_BLOCK[0])
    widths = _even_sizes(columns, chip.micro_block[1], LARGEST_BLOCK[1])
    blocks: list[Block] = []
    for depth in sorted({min(n, align(channels, chip.micro_block[2])) for n in _DEPTHS}):
        if largest := sorted(_widest(heights, widths, depth, fits), key=passes_then_perimeter):
            blocks += *largest[:2], _halved(largest[0], heights, widths)
    require(blocks, "no block of it fits the SHRAM")
    return list(dict.fromkeys(blocks))


def _widest(
    heights: Sequence[int], widths: Sequence[int], depth: int, fits: Callable[[Block], bool]
) -> Iterator[Block]:
    """Of each height. A higher block can be no wider."""
    allowed = list(widths)
    for height in heights:
        while allowed and not fits((height, allowed[-1], depth)):
            allowed.pop()
        if allowed:
            yield height, allowed[-1], depth


def _halved(block: Block, heights: Sequence[int], widths: Sequence[int]) -> Block:
    height, width, depth = block
    if height > heights[0]:
        return heights[heights.index(height) // 2], width, depth
    return height, widths[widths.index(width) // 2], depth


@cache
def _even_sizes(length: int, multiple: int, most: int) -> list[int]:
    """The sizes that cut a length into nearly equal parts, from the least up."""
    parts = {ceil_div(length, size) for size in range(1, most + 1)}
    return sorted({align(ceil_div(length, count), multiple) for count in parts})
