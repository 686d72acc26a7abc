"""What `lir-allocate` asks of an allocator, and what it makes of the answer."""

import logging

import pytest
from xdsl.context import Context

from npuc.dialects import lir
from npuc.dialects.structure import container_of, ops_of
from npuc.dialects.text import parse_module
from npuc.passes.context import PassContext
from npuc.passes.lir import allocate
from npuc.passes.lir.allocate import PATIENT, Allocate
from npuc.passes.lir.prefetch import Prefetch
from npuc.passes.target import target_of
from npuc.planning.placement.offsets import AllocationProblem, LiveRange
from npuc.support.errors import NpucError, NpucWarning, OutOfWorkingMemory

PAIR = '"sram" 1 {role = "resident"}', '"sram" 64', '"sram" 100'
RANGES = LiveRange(64, 0, 0), LiveRange(128, 0, 0)


def program(*buffers, sram=1024, dram=1024):
    sizes = f'[["memories.sram.size", {sram}], ["memories.dram.size", {dram}]]'
    lines = "\n".join(
        f'%b{n} = lir.buffer {text}\nlir.input "x{n}" %b{n} 0xi8' for n, text in enumerate(buffers)
    )
    return parse_module(f'lir.program "warboy" {{machine = {sizes}}} do {{\n{lines}\n}}')


def addresses(module, evaluating=False, **options):
    ctx = PassContext(module=module, evaluating=True) if evaluating else Context()
    Allocate(**options).apply(ctx, module)
    return [buffer.address for buffer in ops_of(module, lir.BufferOp)]


@pytest.fixture
def answer(monkeypatch):
    """Makes every allocator give these answers in turn. Returns the problems that it is set."""

    def answer(*answers):
        def allocator(problem):
            problems.append(problem)
            if isinstance(given := answers[len(problems) - 1], BaseException):
                raise given
            return given

        problems = []
        monkeypatch.setattr(allocate, "load_plugin", lambda kind, name: {"own": allocator}[name])
        return problems

    return answer


def test_a_placement_that_overflows_gets_a_longer_search(answer):
    problems = answer([0, 128], [128, 0])
    assert addresses(program(*PAIR, sram=256), allocator="own", rounds=7) == [0, 192, 64]
    assert problems == [
        AllocationProblem(RANGES, 64, 192, 7),
        AllocationProblem(RANGES, 64, 192, PATIENT, enough=192),
    ]


@pytest.mark.parametrize(("sram", "rounds"), [(255, 0), (256, PATIENT)])
def test_there_is_no_second_search_if_it_cannot_help(answer, sram, rounds):
    answer([0, 128])
    message = f"^the program needs 320 bytes of sram, and Warboy has {sram}$"
    with pytest.raises(OutOfWorkingMemory, match=message):
        addresses(module := program(*PAIR, sram=sram), allocator="own", rounds=rounds)
    assert Allocate.has_run(module) is False


def test_a_placement_may_fill_the_memory(answer):
    answer([0, 128])
    assert addresses(program(*PAIR, sram=320), allocator="own") == [0, 64, 192]


def test_only_the_npus_working_memory_can_be_out_of_working_memory():
    with pytest.raises(NpucError, match="needs 128 bytes of dram, and Warboy has 127") as caught:
        addresses(program(*['"dram" 64 {role = "state"}'] * 2, dram=127))
    assert type(caught.value) is NpucError


def test_a_limit_counts_the_working_bytes_of_all_memories_except_in_a_trial():
    buffers = *PAIR, '"dram" 64'
    assert addresses(program(*buffers), limit=256) == addresses(program(*buffers), True, limit=1)
    with pytest.raises(OutOfWorkingMemory, match=r"needs 256 bytes .* above the limit of 255$"):
        addresses(program(*buffers), limit=255)


def test_the_log_says_how_far_each_memory_is_from_its_lower_bound(answer, caplog):
    caplog.set_level(logging.INFO, "npuc.placement")
    answer([0, 1024], [0], [0, 1024], [0])
    for evaluating in (False, True):
        addresses(program(*PAIR, '"dram" 64', sram=2048), evaluating, allocator="own")
    assert caplog.messages == [
        "sram: 1,152 working bytes, 500.0% above the lower bound",
        "dram: 64 working bytes, at the lower bound",
    ]


def test_the_function_returns_the_height_and_the_bound_of_each_memory_in_use():
    placed = container_of(program(*PAIR, '"dram" 0'), lir.ProgramOp)
    assert allocate.allocate(placed, target_of(placed).machine) == {"sram": (192, 192)}


def test_a_program_with_some_addresses_is_placed_afresh_with_a_warning():
    module = program('"sram" 64 {address = 640}', '"dram" 64')
    assert Allocate.has_run(module) is False and Allocate.has_run(program()) is None
    with pytest.warns(NpucWarning, match="^only some buffers have addresses, so all are placed"):
        assert addresses(module) == [0, 0]
    assert Allocate.has_run(module) is True


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([ValueError("oops")], "crashed: .*oops"),
        ([SystemExit(3)], "crashed: "),
        ([[0, 64.0]], r"must return a list of whole numbers, not \[0, 64.0\]"),
        ([{"a": 0}], "must return a list of whole numbers"),
        ([[0, 65]], "placed sram wrongly: .* multiple of 64"),
        ([[0, 1024], [0, 0]], "placed sram wrongly: .* overlaps"),
    ],
)
def test_a_wrong_allocator_is_named(answer, answers, message):
    answer(*answers)
    with pytest.raises(NpucError, match=f"^lir-allocate: the allocator 'own' {message}"):
        addresses(program(*PAIR), allocator="own")


def test_an_unknown_allocator_is_refused_before_any_pass_runs():
    with pytest.raises(NpucError, match="unknown allocator 'absent'"):
        Allocate(allocator="absent")


@pytest.mark.parametrize("step", [Allocate(), Prefetch()], ids=lambda step: step.name)
def test_an_earlier_stage_is_refused(step):
    with pytest.raises(NpucError, match=r"lir\.program"):
        step.apply(Context(), parse_module('dfg.model "warboy" do {\n}'))
