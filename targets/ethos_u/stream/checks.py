"""The chip's rules that change no value in the simulator, and would on the chip.

The common hazard check judges the waits. These are the rules for blocks, the SHRAM, alignment and
BLOCKDEP, as Vela's source gives them. They are sufficient, and perhaps not all necessary.
"""

from collections.abc import Sequence
from math import prod

from ....isa.disassembler import describe_view
from ....isa.views import ITEM_BYTES, View, specs
from ....simulator import Fault, overlap
from ....support.errors import error_context
from ....support.text import dimensions
from ..chip import ALIGNMENT, BRICK, LARGEST_BLOCK, OUTPUT_BANKS, Block, Chip
from ..operations import Elementwise, Operation, Pool, Weighted, Windowed
from .blockdep import check_blockdep
from .bricks import SpoiledBytes
from .decoding import Work


def check_stream(chip: Chip, stream: Sequence[Work], results: Sequence[View] = ()) -> None:
    """Raise the first `Fault`. `results` are the views that are read after the stream."""
    previous: Work | None = None
    spoiled = SpoiledBytes(stream, results)
    for work in stream:
        with error_context(work.title):
            _check_alignment(work)
            _check_own_input(chip, work)
            spoiled.add(work)
            if isinstance(kernel := work.kernel, Operation):
                assert kernel.block
                _check_block(chip, kernel.block, work.outputs[0])
                _check_shram(chip, kernel, kernel.block, work)
                _check_layout(kernel, work)
                if previous:
                    check_blockdep(kernel, work, previous)
                previous = work
    spoiled.require_intact(results)


def _check_alignment(work: Work) -> None:
    for register, multiple in _multiples(work).items():
        if (value := work.registers[register]) % multiple:
            problem = f"{register} is {value:,}; it must be a multiple of {multiple}"
            raise Fault("misaligned", problem)


def _multiples(work: Work) -> dict[str, int]:
    """For each register that holds an address, a stride or a length of the work."""
    kernel, multiples = work.kernel, dict[str, int]()
    if not isinstance(kernel, Operation):
        return dict.fromkeys(("DMA0_SRC", "DMA0_DST", "DMA0_LEN"), ALIGNMENT)
    if isinstance(kernel, Weighted):
        streams = "WEIGHT_BASE", "WEIGHT_LENGTH", "SCALE_BASE", "SCALE_LENGTH"
        multiples |= dict.fromkeys(streams, ALIGNMENT)
    maps = {"IFM": work.inputs[0], "OFM": work.outputs[0]}
    if isinstance(kernel, Elementwise) and kernel.has_ifm2:
        maps["IFM2"] = work.inputs[1]
    for name, view in maps.items():
        origins = kernel.tiles if isinstance(kernel, Windowed) and name == "IFM" else ()
        tiles = {0, 2 * bool(view.ring), *(2 * bool(y) + bool(x) for y, x in origins)}
        bricks = work.registers.in_bricks(name)
        used = *(f"BASE{n}" for n in tiles), "STRIDE_Y", "STRIDE_C" if bricks else "STRIDE_X"
        multiple = ALIGNMENT if bricks else ITEM_BYTES[view.dtype]
        multiples |= {f"{name}_{register}": multiple for register in used}
    return multiples


def _check_layout(kernel: Operation, work: Work) -> None:
    sums = isinstance(kernel, Pool) and work.inputs[0].dtype == "int32"
    if sums and work.registers.in_bricks("IFM"):
        raise Fault("past limits", "a sum over the depth of int32 needs an input in NHWC")


def _check_block(chip: Chip, block: Block, ofm: View) -> None:
    if any(size % micro for size, micro in zip(block, chip.micro_block, strict=True)):
        rule = f"be a multiple of the micro-block, {dimensions(chip.micro_block)}"
    elif any(size > most for size, most in zip(block, LARGEST_BLOCK, strict=True)):
        rule = f"be at most {dimensions(LARGEST_BLOCK)}"
    elif block[2] < ofm.shape[3] and block[2] % BRICK:
        rule = f"have a multiple of {BRICK} channels, as it splits the output's {ofm.shape[3]}"
    else:
        return
    raise Fault("past limits", f"its block of {dimensions(block)} must {rule}")


def _check_shram(chip: Chip, kernel: Operation, block: Block, work: Work) -> None:
    """The buffers lie in order, and each must end before the next begins."""
    r = work.registers
    ifm, ifm2, sums = kernel.shram_banks(chip, block, specs(work.inputs), work.outputs[0].spec)
    split = r["IFM_IB_END"] - ifm2
    if isinstance(kernel, Elementwise) and kernel.has_ifm2:
        split = r["IFM2_IB_START"]
        lone = prod(work.inputs[1].shape) == 1 and work.inputs[1].dtype != "int32"
        ifm2 = 0 if lone else ifm2  # Vela sets no bank aside for one element of 8 or 16 bits.
    if r["IFM_IB_END"] > r["AB_START"]:
        problem = f"IFM_IB_END is {r['IFM_IB_END']}, past AB_START at {r['AB_START']}"
        raise Fault("conflict", f"SHRAM regions overlap: {problem}")
    for subject, needed, start, end in (
        ("the input", ifm, OUTPUT_BANKS, split),
        ("the second input", ifm2, split, r["IFM_IB_END"]),
        ("the accumulators", sums, r["AB_START"], chip.table_bank),
    ):
        if start + needed > end:
            raise Fault(
                "conflict",
                f"SHRAM regions overlap: with blocks of {dimensions(block)}, {subject} "
                f"would take banks {start} to {start + needed}, and the next starts at {end}",
            )


def _check_own_input(chip: Chip, work: Work) -> None:
    """Blocks read ahead, and read their input again for each slice of the depth. So an output may
    replace an input only if each of its elements reads nothing but the one that it replaces.

    A pixel's first channels are computed at once: Vela widens a single arg max in place.
    """
    kernel, (ofm,) = work.kernel, work.outputs
    if isinstance(kernel, Elementwise) and prod(ofm.shape) == ofm.shape[3] <= chip.micro_block[2]:
        return
    spreads = isinstance(kernel, Windowed) and (
        (kernel.size, kernel.stride, kernel.factor) != ((1, 1), (1, 1), 1)
        or any(kernel.padding)
        or (kernel.job_depth(ofm.spec) and ofm.shape[3] > 1)
    )
    for view in work.inputs:
        if overlap(view, ofm) and (spreads or _places(view) != _places(ofm)):
            problem = f"it writes {describe_view(ofm)} over its input {describe_view(view)}"
            raise Fault("conflict", problem)


def _places(view: View) -> tuple[object, ...]:
    """What decides where each element lies."""
    steps = [stride for size, stride in zip(view.shape, view.strides, strict=True) if size > 1]
    return view.address, view.shape, view.ring, view.bytes, steps
