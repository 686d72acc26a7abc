"""Streams written by hand: encoding, decoding, and each rule of the checker."""

import struct
import time
from contextlib import suppress

import numpy as np
import pytest

from npuc.isa.instructions import Call, Instruction, Wait
from npuc.isa.views import Ring, View, blocked_strides, packed_strides
from npuc.kernels.movement import Copy
from npuc.simulator import Fault
from npuc.support.errors import NpucError
from npuc.targets.ethos_u.chip import CHIPS
from npuc.targets.ethos_u.machine import DMA, NPU, TABLES
from npuc.targets.ethos_u.operations import Conv, Depthwise, Elementwise, Pool
from npuc.targets.ethos_u.stream.checks import check_stream
from npuc.targets.ethos_u.stream.commands import Action, pack_payload, unpack_payload
from npuc.targets.ethos_u.stream.decoding import Region, decode_stream
from npuc.targets.ethos_u.stream.encoding import encode_stream

CHIP = CHIPS[128]
REGIONS = Region("flash", 0, 4096, writable=False), Region("sram", 0, 1 << 16)
BLOCK = 2, 4, 16


def nhwc(address, shape=(4, 8, 32), dtype="int8"):
    strides = packed_strides(shape, dtype)
    return View("sram", address, dtype, (1, *shape), (0, *strides))


def bricks(address, shape=(4, 8, 20), dtype="int8"):
    strides = blocked_strides(shape, dtype, 16)
    return View("sram", address, dtype, (1, *shape), (0, *strides))


def vector(memory, address, length, dtype="uint8"):
    return View(memory, address, dtype, (length,), (1,))


def run(kernel, *views):
    *inputs, ofm = views
    engine = DMA if kernel.name == "copy" else NPU
    call = Call(kernel.name, kernel.parameters())
    return Instruction(kernel.unit, engine, call, tuple(inputs), (ofm,), 0)


def conv(ifm, ofm, kind=Conv, scales=("flash", 1024), **settings):
    records = View(*scales, "uint8", (ofm.shape[3], 10), (10, 1))
    return run(kind(**{"block": BLOCK} | settings), ifm, vector("flash", 0, 512), records, ofm)


def copy(ifm, ofm, **settings):
    return run(Pool(**{"mode": "average", "block": BLOCK} | settings), ifm, ofm)


def add(*views, **settings):
    return run(Elementwise(**{"mode": "add", "block": BLOCK} | settings), *views)


def encode(*commands, chip=CHIP):
    return encode_stream(chip, commands, lambda view: (int(view.memory == "sram"), view.address))


def edited(payload, **changes):
    """With other values in the registers of the last work."""
    chip, stream = decode_stream(payload, REGIONS)
    actions = []
    for work in stream:
        registers = work.registers | (changes if work is stream[-1] else {})
        actions += [Action(x.name, x.value, registers) for x in (*work.waits, work.command)]
    return pack_payload(chip, actions)


def judge(*commands, results=(), **changes):
    check_stream(*decode_stream(edited(encode(*commands), **changes), REGIONS), results)


A, B, C = nhwc(0), nhwc(4096), nhwc(8192)
CLAMP = {"clamp": (-128, 127)}
WINDOW = {"size": (3, 2), "stride": (3, 2), "dilation": (1, 2), "padding": (1, 0, 0, 1)}
SCALES = {"rescaled": "b", "a_scale": (2**32 - 1, 63), "operand_rounding": "natural"}
ROUND_TRIPS = {
    "transfer": run(Copy(), vector("flash", 32, 256), vector(TABLES, 512, 256)),
    "conv": conv(nhwc(0, (5, 8, 9)), bricks(4096, (2, 4, 20)), part_kernel=True, **WINDOW, **CLAMP),
    "depthwise": conv(
        bricks(0, (2, 4, 20), "int16"),
        nhwc(4096, (4, 8, 20), "int32"),
        Depthwise,
        upscale="zeros",
        accumulator_bits=40,
        clip="int16",
        clamp=(-5, 300),
    ),
    "rolling buffers": copy(
        A._replace(ring=Ring(1, 6, 5)), B._replace(ring=Ring(1, 4, 1)), blockdep=2, **CLAMP
    ),
    "reversal": copy(A, nhwc(8192)._replace(strides=(0, -256, -32, 1)), scale=(7, 3), **CLAMP),
    "broadcast": add(A, nhwc(4096, (1, 8, 1)), C, swapped=True, ifm2_zero=-3, **SCALES, **CLAMP),
    "scalar": add(A, vector(TABLES, 768, 256, "int8"), C, scalar=-9, activation="table", **CLAMP),
    "unary": add(A, C, mode="abs", ifm_zero=-128, ofm_zero=127, rounding="truncate", **CLAMP),
}


@pytest.mark.parametrize("macs", CHIPS)
def test_decoding_inverts_encoding(macs):
    """In one stream, so that each work also finds the stale registers of the others."""
    chip, stream = decode_stream(encode(*ROUND_TRIPS.values(), chip=CHIPS[macs]), REGIONS)
    assert chip == CHIPS[macs]
    decoded = [run(work.kernel, *work.inputs, *work.outputs) for work in stream]
    assert dict(zip(ROUND_TRIPS, decoded, strict=True)) == ROUND_TRIPS


def test_only_changes_and_waits_that_can_block_are_written():
    transfer = ROUND_TRIPS["transfer"]
    commands = [Wait(NPU, DMA), copy(A, B), copy(A, C), Wait(DMA, NPU, 2), Wait(DMA, NPU, 1)]
    _, words = unpack_payload(encode(*commands, transfer, Wait(NPU, DMA), copy(A, C)))
    names = [word.name for word in words if not word.name.startswith("DMA0")]
    expected = ["POOL", "OFM_BASE0", "POOL", "KERNEL_WAIT", "DMA_START", "DMA_WAIT", "POOL", "STOP"]
    assert names[names.index("POOL") :] == expected


def test_the_accumulator_format_of_an_element_wise_operation_follows_its_input():
    maps = ([nhwc(at, dtype=dtype) for at in (0, 8192)] for dtype in ("int16", "int32", "int8"))
    _, stream = decode_stream(encode(*(add(*pair, mode="abs") for pair in maps)), REGIONS)
    assert [work.registers["ACC_FORMAT"] for work in stream] == [1, 0, 0]


def test_a_register_that_an_operation_does_not_use_keeps_its_value():
    first = copy(bricks(0)._replace(ring=Ring(1, 6, 5)), bricks(4096))
    _, words = unpack_payload(encode(first, copy(nhwc(64, (2, 8, 20)), nhwc(8192, (2, 8, 20)))))
    names = [word.name for word in words]
    later = set(names[names.index("POOL") :])
    unused = {"IFM_BASE2", "IFM_HEIGHT1_M1", "OFM_HEIGHT1_M1", "IFM_STRIDE_C", "OFM_STRIDE_C"}
    assert unused <= set(names) and not unused & later and "IFM_HEIGHT0_M1" in later


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (copy(A, B, block=None), "it has no block"),
        (copy(A._replace(strides=(0, 256, 1, 8)), B), "neither NHWC nor NHCWB16"),
        (run(Copy(), A, B._replace(strides=(0, 512, 32, 1))), "has gaps"),
        (add(A, vector("sram", 0, 256, "int8"), C, scalar=1, activation="table"), "not in a slot"),
    ],
)
def test_what_the_registers_cannot_say(command, message):
    with pytest.raises(NpucError, match=message):
        encode(command)


SMALL, WIDE = nhwc(4096, (1, 1, 32)), nhwc(0, (4, 8, 32), "int32")
SUM = copy(WIDE, nhwc(8192, (4, 8, 1), "int32"), mode="reduce_sum")
POINT = copy(A, B)
BROKEN = [
    (POINT, {"OFM_BLK_WIDTH_M1": 2}, "past limits", "multiple of the micro-block"),
    (POINT, {"OFM_BLK_HEIGHT_M1": 32}, "past limits", "at most 32x64x128"),
    (POINT, {"OFM_BLK_DEPTH_M1": 23}, "past limits", "as it splits"),
    (POINT, {"IFM_IB_END": 5}, "conflict", "the input would take banks 2 to 6"),
    (POINT, {"IFM_IB_END": 15}, "conflict", "past AB_START at 14"),
    (POINT, {"AB_START": 15}, "conflict", "the accumulators would take banks 15 to 23"),
    (POINT, {"ACC_FORMAT": 1}, "conflict", "the accumulators would take banks 14 to 26"),
    (POINT, {"OFM_BLK_HEIGHT_M1": 16}, "conflict", "the accumulators would take"),
    (add(A, B, C), {"IFM2_IB_START": 5}, "conflict", "the input would take banks 2 to 6"),
    (add(A, B, C), {"IFM2_IB_START": 19}, "conflict", "the second input would take"),
    (add(A, C, mode="abs"), {"IFM_IB_END": 9}, "conflict", "the input would take banks 2 to 6"),
    (add(A, B, C), {"IFM_IB_END": 23, "AB_START": 23}, "conflict", "SHRAM regions overlap"),
    (copy(bricks(0), bricks(4096)), {"IFM_BASE0": 8}, "misaligned", "IFM_BASE0 is 8"),
    (copy(bricks(0), bricks(4096)), {"OFM_STRIDE_C": 136}, "misaligned", "OFM_STRIDE_C"),
    (copy(bricks(0), bricks(4096)), {"IFM_WIDTH0_M1": 3, "IFM_BASE1": 4}, "misaligned", "BASE1"),
    (SUM, {"IFM_STRIDE_X": 126}, "misaligned", "multiple of 4"),
    (conv(A, B), {"WEIGHT_BASE": 8}, "misaligned", "WEIGHT_BASE"),
    (conv(A, B), {"SCALE_LENGTH": 321}, "misaligned", "SCALE_LENGTH"),
    (ROUND_TRIPS["transfer"], {"DMA0_LEN": 250}, "misaligned", "DMA0_LEN"),
    (SUM, {"IFM_PRECISION": 0x49, "IFM_STRIDE_C": 512}, "past limits", "needs an input in NHWC"),
    (POINT, {"OFM_BASE0": 32}, "conflict", "over its input"),
    (conv(A, B), {"OFM_BASE0": 0}, "conflict", "over its input"),
    (
        conv(A, B, Depthwise, size=(2, 1), padding=(0, 1, 0, 0)),
        {"OFM_BASE0": 0},
        "conflict",
        "over",
    ),
    (add(A, SMALL, C), {"OFM_BASE0": 4096}, "conflict", "over its input"),
    (POINT, {"OFM_BASE0": 64_513}, "out of bounds", "bytes 64,513 to 65,537 of region 1"),
    (POINT, {"IFM_STRIDE_Y": -1}, "out of bounds", "bytes -3 to"),
    (POINT, {"OFM_REGION": 0, "OFM_BASE0": 0}, "out of bounds", "which holds constants"),
    (POINT, {"IFM_REGION": 2}, "out of bounds", "the operator has 2 regions"),
    (POINT, {"ACTIVATION": 24}, "out of bounds", "outside the tables"),
    (ROUND_TRIPS["transfer"], {"DMA0_DST": 21 << 10}, "out of bounds", "outside the tables"),
    (ROUND_TRIPS["depthwise"], {"IFM_BASE0": 65_040}, "out of bounds", "to 65,552"),
    (conv(A, B), {"SCALE_LENGTH": 304}, "malformed", "too short for 32 channels"),
    (conv(A, B), {"KERNEL_STRIDE": 8, "KERNEL_WIDTH_M1": 1}, "malformed", "suit its dilation"),
    (conv(A, B), {"IFM_PAD_TOP": 4}, "malformed", "leaves no input"),
    (POINT, {"KERNEL_STRIDE": 0x41, "OFM_WIDTH_M1": 1}, "malformed", "stride"),
    (POINT, {"KERNEL_STRIDE": 0x20}, "malformed", "sets the bits 0x20"),
    (POINT, {"BLOCKDEP": 4}, "malformed", "sets the bits 0x4"),
    (POINT, {"OFM_SCALE": 64 << 32}, "malformed", "OFM_SCALE at word"),
    (POINT, {"ACTIVATION": 1}, "malformed", "bit 0 of ACTIVATION has the value 1"),
    (POINT, {"OFM_PRECISION": 0xC101}, "malformed", "bit 14 of OFM_PRECISION has the value 3"),
    (POINT, {"IFM_PRECISION": 13}, "malformed", "the type of the IFM"),
    (POINT, {"ACC_FORMAT": 2}, "malformed", "ACC_FORMAT has the value 2"),
    (POINT, {"ACTIVATION_MIN": 5, "ACTIVATION_MAX": 4}, "malformed", "is empty"),
    (POINT, {"OFM_PRECISION": 1}, "past limits", "by channel only in convolutions"),
    (conv(A, B), {"OFM_PRECISION": 0x101}, "past limits", "only with scales by channel"),
    (add(A, B, C), {"IFM_UPSCALE": 1}, "past limits", "upscaling only under a window"),
    (POINT, {"OFM_WIDTH0_M1": 3}, "past limits", "no rolling buffer"),
]


@pytest.mark.parametrize(("command", "changes", "kind", "message"), BROKEN)
def test_registers_that_break_one_rule(command, changes, kind, message):
    judge(command)
    with pytest.raises(Fault, match=message) as caught:
        judge(command, **changes)
    assert caught.value.kind == kind


def test_a_maximum_ignores_the_scale_that_vela_5_0_gives_it():
    payload = encode(copy(A, B, mode="max"))
    (plain,), (scaled,) = (
        decode_stream(x, REGIONS)[1] for x in (payload, edited(payload, OFM_SCALE=0x23E38E38E5))
    )
    assert scaled.kernel == plain.kernel


def test_an_element_may_replace_the_only_one_that_it_reads():
    column = nhwc(0, (4, 8, 1), "int32")
    judge(add(A, B, A), copy(A, A), conv(A, A, Depthwise), copy(column, column, mode="reduce_sum"))
    with pytest.raises(Fault, match="over its input"):
        judge(run(Copy(), vector("sram", 16, 64), vector("sram", 0, 64)))


def test_one_element_of_16_bits_needs_no_bank():
    def with_no_bank(dtype):
        views = nhwc(0, dtype=dtype), nhwc(4096, (1, 1, 1), dtype), nhwc(8192, dtype=dtype)
        judge(add(*views), IFM2_IB_START=22)

    with_no_bank("int16")
    with pytest.raises(Fault, match="the second input"):
        with_no_bank("int32")


WHOLE = {"block": (4, 8, 16)}
DEPENDENCES = {
    "unrelated": (3, copy(A, B), copy(A, C)),
    "the first blocks read the first of eight": (3, copy(A, B), copy(B, C)),
    "one block": (0, copy(A, B, block=(4, 8, 32)), copy(B, C)),
    "two slices of the depth": (1, copy(A, B, **WHOLE), copy(B, C, **WHOLE)),
    "a second input": (1, copy(A, B, **WHOLE), add(A, B, C, **WHOLE)),
    "a job of 32 channels": (0, copy(A, B, **WHOLE), conv(B, C)),
    "jobs of 16 channels": (1, copy(A, B, **WHOLE), conv(B, C, part_kernel=True)),
    "the second half": (2, copy(A, B, block=(2, 4, 32)), copy(B, C, block=(2, 8, 16))),
    "a window's reach": (
        1,
        copy(A, B, block=(2, 8, 32)),
        conv(B, C, block=(1, 8, 32), size=(2, 1), padding=(0, 1, 0, 0)),
    ),
    "a reversal": (
        0,
        copy(A, B._replace(address=4096 + 768, strides=(0, -256, 32, 1)), block=(2, 8, 32)),
        copy(B, C),
    ),
    "the end of a window of 64": (
        0,
        copy(nhwc(0, (1, 64, 1)), nhwc(4096, (1, 64, 1))),
        copy(nhwc(4096, (1, 64, 1)), nhwc(8192, (1, 1, 1)), mode="max", size=(1, 64)),
    ),
    "the far end of a wider one": (
        3,
        copy(nhwc(0, (1, 80, 1)), nhwc(4096, (1, 80, 1))),
        copy(nhwc(4096, (1, 80, 1)), nhwc(8192, (1, 1, 1)), mode="max", size=(1, 80)),
    ),
    "a broadcast": (0, copy(A, B), add(A, SMALL, C)),
}


@pytest.mark.parametrize("case", DEPENDENCES)
def test_the_largest_blockdep(case):
    most, first, second = DEPENDENCES[case]
    judge(first, second, BLOCKDEP=most)
    judge(first, Wait(NPU, NPU), second, BLOCKDEP=3)
    for blockdep in range(most + 1, 4):
        with pytest.raises(Fault, match="BLOCKDEP must be"):
            judge(first, ROUND_TRIPS["transfer"], second, BLOCKDEP=blockdep)


def test_a_job_reads_only_its_own_tiles():
    """The last row comes from another tile, which repeats the row that was written last."""
    tiles = {"IFM_HEIGHT0_M1": 2, "IFM_BASE0": 0, "IFM_BASE2": 4096 + 768, "IFM_STRIDE_Y": 128}
    commands = copy(A, B, block=(1, 8, 32)), copy(B, C, block=(2, 8, 32))
    judge(*commands, **tiles, BLOCKDEP=1)
    with pytest.raises(Fault, match="its job 1 may read"):
        judge(*commands, **tiles, BLOCKDEP=2)


def test_scales_are_fetched_regardless_of_blockdep():
    first, second = copy(A, B), conv(A, C, scales=("sram", 4096))
    judge(first, Wait(NPU, NPU), second)
    with pytest.raises(Fault, match="needs KERNEL_WAIT 0"):
        judge(first, second)


def test_the_padding_of_a_last_brick_counts_as_overwritten():
    ofm = bricks(4096, dtype="int16")
    neighbour, spare = nhwc(4096 + 2032, (1, 1, 8), "int16"), nhwc(8192, (1, 1, 8), "int16")
    assert ofm.end <= neighbour.start
    write = copy(bricks(0, dtype="int16"), ofm)
    judge(write, copy(spare, neighbour), copy(neighbour, spare), results=[ofm, neighbour])
    for commands, results in (([copy(neighbour, spare)], []), ([], [neighbour])):
        with pytest.raises(Fault, match="after the padding of an output's last brick"):
            judge(write, *commands, results=results)
    with pytest.raises(Fault, match="padding of its last brick lies over"):
        judge(add(bricks(0, dtype="int16"), nhwc(neighbour.address, (1, 1, 1), "int16"), ofm))


def with_word(payload, index, word):
    return payload[: 4 * index] + struct.pack("<I", word) + payload[4 * index + 4 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: b"COP2" + x[4:], "does not start with COP1"),
        (lambda x: x[:-4], "truncated"),
        (lambda x: with_word(x, 2, 0x1006), "an Ethos-U55 with 64 MACs"),
        (lambda x: with_word(x, 2, 0x10003008), "an Ethos-U65 with 256 MACs"),
        (lambda x: with_word(x, 2, 0x3007), "48 KiB of SHRAM"),
        (lambda x: with_word(x, 4, 9), "unknown driver action 9"),
        (lambda x: x[:16] + x[20:], "not aligned"),
        (lambda x: with_word(x, 8, 0x3FF), "unknown code 0x03ff"),
        (lambda x: with_word(x, 8, 1), "needs IFM_REGION"),
        (lambda x: x[:-4] + struct.pack("<I", 1), "has no STOP"),
        (lambda x: x[:-4] + struct.pack("<I", 0x4000), "ends inside a command"),
    ],
)
def test_a_damaged_payload(damage, message):
    with pytest.raises(NpucError, match=message):
        decode_stream(damage(encode(POINT)), REGIONS)


def test_hostile_sizes_are_refused_at_once():
    sizes = [f"{x}_M1" for x in ("IFM_WIDTH0", "IFM_HEIGHT0", "OFM_WIDTH0", "OFM_HEIGHT0")]
    repeats = dict.fromkeys(("IFM_STRIDE_X", "IFM_STRIDE_Y", "OFM_STRIDE_X", "OFM_STRIDE_Y"), 0)
    start = time.process_time()
    for huge in (("OFM_HEIGHT_M1", "OFM_WIDTH_M1"), ("KERNEL_HEIGHT_M1", "KERNEL_WIDTH_M1")):
        changes = dict.fromkeys((*sizes, *huge), 0xFFFF)
        with pytest.raises(Fault, match="out of bounds"):
            judge(conv(A, B), **changes)
        with pytest.raises(Fault, match="too large to simulate"):
            judge(conv(A, B), **changes, **repeats)
    assert time.process_time() - start < 1


def test_any_value_in_any_register_gives_at_most_a_fault():
    rng, verdicts = np.random.default_rng(0), 0
    for command in ROUND_TRIPS.values():
        payload = encode(POINT, command)
        names = list(decode_stream(encode(command), REGIONS)[1][0].registers)
        for _ in range(50):
            values = rng.choice([0, 1, 2, 3, 16, 0x41, 255, 0x8000, 0xFFFF], 3).tolist()
            changes = dict(zip(rng.choice(names, 3).tolist(), values, strict=True))
            with suppress(Fault):
                check_stream(*decode_stream(edited(payload, **changes), REGIONS))
                verdicts += 1
    assert 20 < verdicts < 200
