"""The chip's rules that change no value in the simulator, and would on the chip.

The common hazard check judges the waits. These are the rules for blocks, the SHRAM, alignment and
BLOCKDEP, as Vela's source gives them. They are sufficient, and perhaps not all necessary.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, product

from ....isa.disassembler import describe_view
from ....isa.views import ITEM_BYTES, View, specs
from ....kernels import Box
from ....simulator import Fault, overlap
from ....support.errors import error_context
from ....support.text import dimensions
from ..chip import ALIGNMENT, BRICK, LARGEST_BLOCK, OUTPUT_BANKS, Block, Chip
from ..operations import Elementwise, Operation, Weighted, Windowed
from . import fields
from .decoding import Work


def check_stream(chip: Chip, stream: Sequence[Work]) -> None:
    """Raise the first `Fault`."""
    previous: Work | None = None
    for work in stream:
        with error_context(work.title):
            _check_alignment(work)
            if isinstance(kernel := work.kernel, Operation):
                _check_block(chip, _block_of(work), work.outputs[0])
                _check_shram(chip, kernel, work)
                _check_own_input(kernel, work)
                if previous:
                    _check_blockdep(kernel, work, previous)
                previous = work


def _block_of(work: Work) -> Block:
    assert isinstance(work.kernel, Operation) and work.kernel.block
    return work.kernel.block


def _check_alignment(work: Work) -> None:
    kernel, registers = work.kernel, work.registers
    multiples = dict.fromkeys(("DMA0_SRC", "DMA0_DST", "DMA0_LEN"), ALIGNMENT)
    if isinstance(kernel, Operation):
        maps = {"IFM": work.inputs[0], "OFM": work.outputs[0]}
        if isinstance(kernel, Elementwise) and kernel.has_ifm2:
            maps["IFM2"] = work.inputs[1]
        multiples.clear()
        for name, view in maps.items():
            bricks = registers[f"{name}_PRECISION"] & fields.NHCWB16
            used = [
                "BASE0",
                "STRIDE_Y",
                "STRIDE_C" if bricks else "STRIDE_X",
                *["BASE2"] * bool(view.ring),
            ]
            multiple = ALIGNMENT if bricks else ITEM_BYTES[view.dtype]
            multiples |= {f"{name}_{register}": multiple for register in used}
    if isinstance(kernel, Weighted):
        streams = product(("WEIGHT", "SCALE"), ("BASE", "LENGTH"))
        multiples |= dict.fromkeys(map("_".join, streams), ALIGNMENT)
    for register, multiple in multiples.items():
        if registers[register] % multiple:
            problem = f"{register} is {registers[register]:,}; it must be a multiple of {multiple}"
            raise Fault("misaligned", problem)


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


def _check_shram(chip: Chip, kernel: Operation, work: Work) -> None:
    """The buffers lie in order, and each ends where the next begins."""
    r = work.registers
    ifm, ifm2, sums = kernel.shram_banks(
        chip, _block_of(work), specs(work.inputs), work.outputs[0].spec
    )
    split = r["IFM2_IB_START"] if ifm2 else r["IFM_IB_END"]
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
                f"SHRAM regions overlap: with blocks of {dimensions(_block_of(work))}, {subject} "
                f"would take banks {start} to {start + needed}, and the next starts at {end}",
            )


def _check_own_input(kernel: Operation, work: Work) -> None:
    """Blocks read ahead, and read their input again for each slice of the depth. So an output may
    replace an input only if each of its elements reads nothing but the one that it replaces."""
    (ofm,) = work.outputs
    windowed = isinstance(kernel, Windowed) and (
        kernel.size != (1, 1) or kernel.job_depth(ofm.spec)
    )
    for view in work.inputs:
        if overlap(view, ofm) and (windowed or not _same_places(view, ofm)):
            problem = f"it writes {describe_view(ofm)} over its input {describe_view(view)}"
            raise Fault("conflict", problem)


def _same_places(a: View, b: View) -> bool:
    axes = zip(a.shape, a.strides, b.strides, strict=True)
    same_steps = all(size == 1 or one == other for size, one, other in axes)
    return same_steps and (a.address, a.shape, a.ring, a.bytes) == (
        b.address,
        b.shape,
        b.ring,
        b.bytes,
    )


def _check_blockdep(kernel: Operation, work: Work, previous: Work) -> None:
    """With BLOCKDEP n, job i of an operation may start while the last n - i blocks of the one
    before are unwritten. Writes keep their order, so only reads can be too early."""
    (written,) = previous.outputs
    if not kernel.blockdep or not any(overlap(view, written) for view in work.inputs):
        return
    last = list(islice(_blocks(written, _block_of(previous), backwards=True), kernel.blockdep))
    for number, views in enumerate(islice(_jobs(kernel, work), kernel.blockdep)):
        for back, box in enumerate(last[: kernel.blockdep - number]):
            if any(overlap(view, written.window(box)) for view in views):
                raise Fault(
                    "conflict",
                    f"with BLOCKDEP {kernel.blockdep}, its job {number} may read "
                    f"{describe_view(written.window(box))} before {previous.title} has written "
                    f"it; BLOCKDEP must be at most {number + back}",
                )


def _blocks(ofm: View, block: Block, backwards: bool = False) -> Iterator[Box]:
    """In the chip's order: through the depth, then across, then down."""
    spans = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(ofm.shape, (1, *block), strict=True)
    ]
    return product(*(x[::-1] if backwards else x for x in spans))


def _jobs(kernel: Operation, work: Work) -> Iterator[list[View]]:
    """What each job reads."""
    inputs, (ofm,) = specs(work.inputs), work.outputs
    depth = None if isinstance(kernel, Windowed) and kernel.tiles else kernel.job_depth(inputs[0])
    for box in _blocks(ofm, _block_of(work)):
        _, parts = kernel.tile(box, inputs, ofm.spec)
        ifm, *others = (view.window(part) for view, part in zip(work.inputs, parts, strict=True))
        for first in range(0, ifm.shape[3], step := depth or ifm.shape[3]):
            channels = range(first, min(first + step, ifm.shape[3]))
            yield [ifm.window((*ifm.spec.whole[:3], channels)), *others]
