"""What the planner, the loader and the prefetcher decide."""

from functools import cache
from statistics import geometric_mean

import pytest

from helpers.ethos_u import LARGE, SMALL, assert_sound, least_bytes, operations
from helpers.modules import lower
from helpers.paths import shared
from helpers.random_networks import BLOCKS, Network
from helpers.reference import build
from helpers.vela import vela
from npuc.dialects import dfg
from npuc.dialects.structure import ops_of
from npuc.runtime.loading import load_simulation
from npuc.targets.ethos_u.passes.load_constants import TableSlots


@cache
def chain(shape, *layers):
    """Each layer is the channels, or None for a depthwise one, and the size of a convolution."""
    m = Network(0)
    x = m.input(shape, "int8", 0.05)
    for channels, size in layers:
        m.filters.clear()
        x = m.convolve(x, channels, size)
    return m.build(x)


def bottleneck():
    """Two tensors of 36 KiB between two of 4.5."""
    return chain((1, 24, 24, 8), (64, 1), (None, 3), (8, 1))


def kernels(model, **options):
    return list(ops_of(lower(model, "cdfg", SMALL, **options), dfg.KernelOp))


def transfers(simulation, memory):
    steps = (step for step, _, _ in simulation.run.spans if step.kernel.name == "copy")
    return [step for step in steps if step.instruction.outputs[0].memory == memory]


def figures(model, **options):
    simulation = load_simulation(build(model, SMALL, **options), False)
    return simulation.program.working_bytes, simulation.cycles


def test_cascades_form_only_where_memory_is_short():
    assert not any(op.cascade for op in kernels(bottleneck()))
    expand, depthwise, project = kernels(bottleneck(), memory_limit=16384)
    assert expand.cascade == depthwise.cascade == project.cascade is not None
    assert expand.slots == depthwise.slots + 2 < 24 and not project.slots
    assert assert_sound(bottleneck(), memory_limit=16384).program.working_bytes <= 16384


def test_layers_in_place_alternate_their_directions_and_so_stay_in_one_place():
    model, options = chain((1, 48, 16, 16), *[(None, 3)] * 6), {"memory_limit": 14000}
    firsts = [op for op in kernels(model, **options) if op.overwrites is not None]
    assert {op.backwards for op in firsts} == {False, True}
    assert assert_sound(model, **options).program.working_bytes <= 14000 < 2 * 48 * 16 * 16


def test_without_working_in_place_the_input_and_the_output_lie_apart():
    model = chain((1, 48, 16, 16), (None, 3))
    assert least_bytes(model) < 48 * 16 * 16 * 1.1
    assert least_bytes(model, fe_args="in-place=0") == 2 * 48 * 16 * 16


def test_a_sum_replaces_an_operand_that_dies():
    m = Network(0)
    a, b = (m.input((1, 1, 32, 16), "int8", 0.05) for _ in "ab")
    y = m.plus(a, b)
    assert least_bytes(m.build(y)) == 1024 and least_bytes(m.build(y, a, b)) == 1536


def test_large_weights_come_in_slices_through_two_buffers():
    simulation = assert_sound(chain((1, 16, 16, 96), (128, 3)))
    loads, first = transfers(simulation, "sram"), operations(simulation)[0]
    assert len(loads) == len(operations(simulation)) > 2
    assert first.instruction.inputs[1].memory == "sram"
    spare = simulation.program.working_bytes - 16 * 16 * (96 + 128)
    assert spare <= 2.1 * loads[0].instruction.outputs[0].bytes
    assert sum(step.cost.cycles for step in operations(simulation)) > 0.9 * simulation.cycles


def test_weights_that_are_read_once_stay_in_flash():
    assert not transfers(assert_sound(chain((1, 1, 1, 256), (200, 1))), "sram")


def test_constants_in_sram_are_never_buffered():
    options = {"machine": {"npu.constants": "sram"}, "memory_limit": 1 << 20}
    assert not transfers(assert_sound(chain((1, 16, 16, 96), (128, 3)), **options), "sram")


def test_a_prefetch_does_not_slow_operations_that_need_the_flash():
    model = chain((1, 8, 8, 16), (16, 3), (None, 5), (96, 1), (None, 5), (96, 1), (256, 1))
    assert figures(model) <= figures(model, skip_pass=["ethos-u-prefetch"])


def test_a_prefetch_saves_cycles_and_grows_the_arena_only_up_to_a_limit():
    model = chain((1, 12, 12, 64), (64, 1), (None, 5), (16, 1), (16, 3), (48, 3), (96, 1))
    late, (size, cycles) = figures(model, skip_pass=["ethos-u-prefetch"]), figures(model)
    assert size == late[0] and cycles < late[1]
    larger, fewer = figures(model, memory_limit=size + 20000)
    assert size < larger <= size + 20000 and fewer < cycles


def test_max_slowdown_bounds_the_goal_memory():
    """By default it takes the least product, which here is slower. 1.25 is the option's default."""
    model = chain((1, 20, 20, 40), (33, 9), (None, 3))
    (_, fewest), free = figures(model), figures(model, optimize_for="memory")
    size, cycles = figures(model, optimize_for="memory", fe_args="max-slowdown=1.25")
    assert cycles <= 1.25 * fewest < free[1] and free[0] * free[1] < size * cycles


def test_the_table_that_was_used_longest_ago_is_evicted():
    slots = TableSlots()
    assert [slots.use(n, 256) for n in range(8)] == [(256 * n, True) for n in range(8)]
    assert slots.use(0, 256) == (0, False)
    assert slots.use("new", 256) == (256, True)
    assert slots.use("large", 1024) == (1024, True)
    assert slots.use(2, 256) == (512, False)
    assert slots.use(7, 256) == (768, True)


def test_a_table_that_lost_one_slot_is_loaded_again():
    slots = TableSlots()
    assert [slots.use(*x)[1] for x in (("a", 2048), ("b", 256), ("a", 2048))] == [True] * 3


def test_a_cascade_has_no_more_tables_than_fit_so_each_is_loaded_once():
    m = Network(0)
    x = m.input((1, 32, 8, 4), "int8", 0.05)
    for channels in (*[32] * 10, 4):
        x = BLOCKS["table"](m, m.convolve(x, channels))
    simulation = assert_sound(m.build(x), memory_limit=10000)
    assert len(operations(simulation)) > 22 and len(transfers(simulation, "shram")) == 11


def test_shared_weights_are_stored_once():
    m = Network(0)
    x = m.input((1, 1, 1, 128), "int8", 0.05)
    m.pick = lambda *options: options[0]  # It then keeps the first filter.
    for _ in range(4):
        x = m.convolve(x, 128)
    assert assert_sound(m.build(x)).estimate().constant_bytes < 1.5 * 128 * 128


def test_flattened_heads_are_joined_without_copies():
    m = Network(0)
    y = BLOCKS["heads"](m, m.input((1, 9, 9, 8), "int8", 0.05))
    assert {step.kernel.name for step in operations(assert_sound(m.build(y)))} == {"ethos_u.conv"}


@pytest.mark.parametrize(
    ("target", "goal", "most"),
    [(SMALL, "memory", (0.8, 1, 1.05)), (LARGE, "latency", (1, 1, 1.05))],
)
def test_the_tiny_models_beat_vela(target, goal, most):
    """In the geometric means of the arena, the cycles and the flash."""

    def measure(file):
        found = load_simulation(file, False).estimate()
        return found.peak_activation_bytes, found.cycles, found.constant_bytes + found.command_bytes

    ratios, optimise = [], {"memory": "Size", "latency": "Performance"}[goal]
    for name in ("kws", "ic_resnet8", "vww", "ad", "sww"):
        model = shared(f"models/{name}_int8.tflite")
        ours = measure(build(model, target, optimize_for=goal))
        theirs = measure(vela(model, macs=int(target[-3:]), optimise=optimise))
        ratios.append([a / b for a, b in zip(ours, theirs, strict=True)])
    means = map(geometric_mean, zip(*ratios, strict=True))
    assert all(mean <= bound for mean, bound in zip(means, most, strict=True)), ratios
