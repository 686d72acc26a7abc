"""A plugin's wrong tiling, order or placement is blamed on that pass."""

import pytest

from helpers.passes import add_pass, allocate_without_reuse
from helpers.paths import DIGITS
from helpers.reference import build
from npuc import analysis
from npuc.compiler.pipelines.manager import PassCrash
from npuc.dialects import dfg, lir
from npuc.dialects.structure import ops_of
from npuc.runtime import estimate
from npuc.support.errors import NpucError
from npuc.support.plugins import Scope


@pytest.fixture(autouse=True)
def own_plugins(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Scope():
        yield


def working(module):
    buffers = ops_of(module, lir.BufferOp)
    return [x for x in buffers if x.role == "working" and x.memory == "sram"]


def overlap(module):
    for buffer in working(module):
        buffer.address = working(module)[0].address


def leave_one_out(module):
    working(module)[2].address = None


def misalign(module):
    working(module)[-1].address += 1


def overflow(module):
    working(module)[-1].address = 1 << 30


def break_a_tie(module):
    tied = sorted((x for x in working(module) if x.tie), key=lambda x: -x.size)
    first, second, *_ = (x for x in tied if x.tie[0] == tied[0].tie[0])
    first.address, second.address = (1 << 20) + first.tie[1], (1 << 20) + second.tie[1] + 64


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (overlap, r"in sram, a buffer of \S*digits.* overlaps a buffer of \S*digits"),
        (leave_one_out, r"a buffer of \S*digits.* has no address in sram"),
        (misalign, r"in sram, a buffer of .* must start at 0 or a higher multiple of"),
        (overflow, r"a buffer of .* ends at 1,073,7\d\d,\d\d\d, and sram has 16,777,216 bytes"),
        (break_a_tie, r"in sram, a buffer of .* overlaps a buffer of"),
    ],
)
def test_a_bad_allocator(spoil, message):
    """With the goal `memory`, the planner's trials meet it first. They would drop every tie."""

    def allocate(ctx, module):
        allocate_without_reuse(ctx, module)
        spoil(module)

    add_pass("mine", allocate)
    goal = "latency" if spoil is break_a_tie else "memory"
    with pytest.raises(PassCrash, match=f"tflite: mine left invalid IR: {message}.*reproduce it"):
        build(DIGITS, "warboy", optimize_for=goal, replace_pass={"lir-allocate": "mine"})


def test_an_allocator_that_places_nothing():
    add_pass("mine")
    with pytest.raises(NpucError, match="needs lir-allocate to run first; mine did not do"):
        build(DIGITS, replace_pass={"lir-allocate": "mine"})


def run_block(module):
    return next(x for x in ops_of(module, lir.PartOp) if x.when == "run").block


def delay_the_first_convolution(ctx, module):
    block = run_block(module)
    block.add_op(block.detach_op(next(ops_of(module, lir.MacOp))))


@pytest.mark.parametrize("after", ["dfg-lower", "lir-allocate"])
def test_a_scheduler_that_breaks_a_dependence(after):
    add_pass("mine", delay_the_first_convolution)
    with pytest.raises(PassCrash, match=r"mine left invalid IR: \S*digits.*not written yet"):
        build(DIGITS, "axon", insert_after={after: "mine"})


@pytest.mark.parametrize("after", ["dfg-lower", "lir-allocate"])
def test_another_order_that_keeps_the_dependences_is_accepted(after):
    moved = []

    def latest_first(ctx, module):
        needs, block = analysis.dependences(module), run_block(module)
        left, old = list(block.ops), list(block.ops)
        while left:
            op = next(x for x in left[::-1] if not any(d.source in left for d in needs[x]))
            left.remove(op)
            block.add_op(block.detach_op(op))
        moved.append(old != list(block.ops))

    add_pass("mine", latest_first)
    estimate(build(DIGITS, optimize_level=0, insert_after={after: "mine"}), check_hazards=True)
    assert moved[-1]


def drop_waits(ctx, module):
    for wait in list(ops_of(module, lir.WaitOp)):
        wait.detach()


def test_missing_waits_are_blamed_unless_they_are_inserted_again():
    add_pass("mine", drop_waits)
    add_pass("bystander")
    with pytest.raises(PassCrash, match=r"tflite: mine left invalid IR: .* with no wait for"):
        build(DIGITS, insert_after={"lir-insert-waits": "mine,bystander"})
    again = {"lir-insert-waits": "mine,lir-insert-waits"}
    assert build(DIGITS, insert_after=again) == build(DIGITS)


def test_a_pass_is_not_blamed_for_ir_that_was_wrong_already():
    add_pass("bystander")
    text = build(DIGITS, target_ir="lir").decode()
    broken = "\n".join(line for line in text.splitlines() if "lir.wait" not in line).encode()
    assert build(broken, passes="bystander", target_ir="lir").count(b"lir.wait") == 0


def test_a_tiler_that_picks_an_engine_which_cannot_run_the_layer():
    def change(ctx, module):
        next(x for x in ops_of(module, dfg.KernelOp) if x.device == "npu").engines = ("dma",)

    add_pass("mine", change)
    with pytest.raises(PassCrash, match=r"mine left invalid IR: \S*digits.*dma"):
        build(DIGITS, insert_after={"dfg-tile": "mine"})


def test_a_planner_that_overwrites_a_live_tensor():
    def change(ctx, module):
        for op in ops_of(module, dfg.KernelOp):
            op.overwrites = 0 if op.device == "npu" else None

    add_pass("mine", change)
    with pytest.raises(PassCrash, match=r"mine left invalid IR: .* operand that is read later"):
        build(DIGITS, "axon", replace_pass={"dfg-plan-memory": "mine"})
