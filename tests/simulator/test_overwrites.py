"""Outputs that overlap inputs: the simulator finds out by executing what the compiler assumed."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.programs import mover, toy_machine, view
from helpers.reference import assert_equals_litert, build, invoke, litert, random_inputs
from helpers.tflite_models import Model, weighted_layer
from npuc.isa.enf import read_enf, write_enf
from npuc.isa.instructions import Call, Instruction
from npuc.isa.machine import MacArray, Processor, Stream, Unit, VectorLanes
from npuc.isa.views import Ring, blocked_strides, packed_strides
from npuc.kernels import evaluate
from npuc.kernels.convolution import Conv, Dense, DepthwiseConv
from npuc.kernels.elementwise import Clip, Lookup, Mul
from npuc.kernels.movement import Copy, Slice, Transpose
from npuc.kernels.pooling import MaxPool
from npuc.kernels.resize import ResizeNearest
from npuc.kernels.rounding import fixed_point
from npuc.kernels.softmax import Softmax, softmax_multiplier
from npuc.planning.placement import in_place
from npuc.runtime import Fault, estimate
from npuc.simulator import Simulation
from npuc.simulator.conflicts import addresses
from npuc.simulator.limits import specs
from npuc.simulator.order import loop_nest
from npuc.simulator.overwrites import OverwriteChecker, execute_in_order, lost_read, overwritten
from npuc.simulator.steps import Step
from npuc.simulator.values import Window

LOCAL, ORDER = (f"engines.npu.units.mac.{name}" for name in ("local_bytes", "order"))
PLANES, TURNED, PIXELS = (0, 3, 1, 2), (0, 3, 2, 1), (0, 1, 2, 3)


def laid(shape, order=None, address=0, dtype="int8"):
    return view("m", address, *shape, dtype=dtype, strides=packed_strides(shape, dtype, order))


def instruction(inputs, output):
    return Instruction("mac", "e", Call(""), tuple(inputs), (output,), 0)


def convolution(x, window=(3, 3), padding=None, channels=None, depthwise=False, **parameters):
    """The kernel, and an instruction whose output starts where `x` does and has its strides."""
    depth, channels = x.shape[3], channels or x.shape[3]
    dilation = parameters.get("dilation", (1, 1))
    rows, columns = ((size - 1) * step for size, step in zip(window, dilation, strict=True))
    padding = padding or (rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
    kernel = (DepthwiseConv if depthwise else Conv)(padding=padding, **parameters)
    group = depth // parameters.get("groups", 1)
    weights = (1, *window, channels) if depthwise else (channels, *window, group)
    constants = view("c", 0, *weights), view("c", 0, channels, dtype="int32")
    scales = view("c", 0, 1, 2, dtype="int32")
    return kernel, instruction((x, *constants, scales), x._replace(shape=(*x.shape[:3], channels)))


def array(order="rows", local_bytes=0, **lanes):
    return Unit(cost=MacArray(**lanes), order=order, local_bytes=local_bytes)


def needed(unit, kernel, item):
    lost = lost_read(loop_nest(unit, kernel, item), 0, kernel, item)
    return lost.needed_bytes if lost else 0


def needed_by_brute_force(unit, kernel, item):
    """Byte by byte: how much the unit has saved since it saved a byte that a pass reads."""
    nest, (y,) = loop_nest(unit, kernel, item), item.outputs
    sources = [addresses(x) if x.memory == y.memory else None for x in item.inputs]
    is_input = {at for source in sources if source is not None for at in source.flat}
    saved_before, gone, total, most, boxes = {}, set(), 0, 0, nest.boxes()

    def bytes_of(where, box):
        return set(where[np.ix_(*box)].flat) if box else set(where.flat)

    while group := list(islice(boxes, nest.group)):
        for box in group:
            saved_before |= dict.fromkeys(under := bytes_of(addresses(y), box) & is_input, total)
            total += len(under)
        for box in group:
            gone |= set() if nest.reads_first else bytes_of(addresses(y), box)
            for source, need in zip(sources, kernel.tile(box, *specs_of(item))[1], strict=True):
                late = bytes_of(source, need) & gone if source is not None else ()
                most = max([most, *(total - saved_before[at] for at in late)])
            gone |= bytes_of(addresses(y), box)
    return most


def specs_of(item):
    return specs(item.inputs), specs(item.outputs)[0]


def in_order_is_right(unit, kernel, item, local_bytes):
    rng, (y,) = np.random.default_rng(0), item.outputs
    memory = rng.integers(0, 256, max(x.end for x in (*item.inputs, y)), "uint8")
    operands = [Window(memory, x).read().copy() for x in item.inputs]
    if len(operands) == 4:
        gain = 2.0**-7 / np.sqrt(operands[1].size / y.shape[-1])
        operands[2:] = np.zeros(y.shape[-1], np.int32), fixed_point(np.array(gain))
    (expected,) = evaluate(kernel, operands, specs([y]))
    execute_in_order(loop_nest(unit, kernel, item), local_bytes, kernel, item, operands, memory)
    return np.array_equal(Window(memory, y).read(), expected)


X = laid((1, 6, 5, 4), PLANES)
ROW = laid((12,))
LANES = Unit(cost=VectorLanes(lanes=4))
CLIP = Clip(clamp=(-100, 100))
POOL = MaxPool(size=(2, 1))
SOFTMAX = Softmax(multiplier=softmax_multiplier(0.02))
DENSE = laid((1, 12)), view("c", 0, 12, 12), *convolution(X, channels=12)[1].inputs[2:]
NEEDS = {
    "3x3 holds two rows": (array(), *convolution(X), 2 * 5 * 4),
    "5x3 holds three": (array(), *convolution(X, (5, 3)), 3 * 5 * 4),
    "dilation reaches further": (array(), *convolution(X, dilation=(2, 1)), 3 * 5 * 4),
    "no rows above": (array(), *convolution(X, padding=(0, 2, 1, 1)), 5 * 4),
    "rows along the height": (array(), *convolution(laid(X.shape, TURNED), (1, 3)), 2 * 6 * 4),
    "pixels side by side": (array(), *convolution(laid(X.shape, PIXELS)), 2 * 5 * 4),
    "16 bits": (array(), *convolution(laid(X.shape, PLANES, dtype="int16")), 2 * 5 * 4 * 2),
    "one plane": (array(channel_lanes=4), *convolution(X, depthwise=True), 2 * 5),
    "1x1 holds its lanes": (array(row_lanes=3), *convolution(X, (1, 1)), 3 * 4),
    "all channels in a pass": (array(channel_lanes=4), *convolution(X, (1, 1)), 0),
    "fewer outputs": (array(row_lanes=3), *convolution(X, (1, 1), channels=2), 3 * 2),
    "a group for each channel": (array(), *convolution(X, groups=4), 2 * 5 * 4),
    "by planes": (array("planes"), *convolution(X, (1, 1)), 3 * 6 * 5 + 1),
    "element-wise": (LANES, CLIP, instruction([ROW], ROW), 0),
    "moved down": (LANES, CLIP, instruction([laid((12,), address=1)], ROW), 0),
    "moved up": (LANES, CLIP, instruction([ROW], laid((12,), address=1)), 8),
    "one operand in place, one moved up": (
        LANES,
        Mul(input_zeros=(0, 0), multiplier=(1 << 30, -6)),
        instruction([UP := laid((12,), address=1), ROW], UP),
        8,
    ),
    "a column moved up": (LANES, CLIP, instruction([laid((12, 1))], laid((12, 1), address=1)), 8),
    "a dense layer": (array(channel_lanes=4), Dense(), instruction(DENSE, laid((1, 12))), 12),
    "a pool that looks back": (LANES, replace(POOL, padding=(1, 0, 0, 0)), instruction([X], X), 9),
    "moved up by a processor": (
        Unit(cost=Processor(cycles_per_mac=1, cycles_per_operation=1)),
        CLIP,
        instruction([ROW], laid((12,), address=1)),
        2,
    ),
    "moved up by a stream": (
        Unit(cost=Stream(width=6)),
        Copy(),
        instruction([laid((9,), dtype="int16")], laid((9,), address=2, dtype="int16")),
        12,
    ),
    "reversed": (LANES, Slice(start=(11,), step=(-1,)), instruction([ROW], ROW), 12),
    "transposed": (
        LANES,
        Transpose(permutation=(1, 0)),
        instruction([laid((4, 4))], laid((4, 4))),
        16,
    ),
    "its own table": (
        Unit(cost=VectorLanes(lanes=128)),
        Lookup(),
        instruction([view("c", 0, 256), T := laid((256,))], T),
        256,
    ),
    "a pool that looks ahead": (LANES, POOL, instruction([X], X._replace(shape=(1, 5, 5, 4))), 0),
    "a row that no pass holds": (LANES, SOFTMAX, instruction([S := laid((2, 12))], S), 12),
    "a ring that is one slot on": (
        LANES,
        CLIP,
        instruction([R := laid((3, 4))._replace(ring=Ring(0, 3))], R._replace(ring=Ring(0, 3, 1))),
        8,
    ),
}


@pytest.mark.parametrize("case", NEEDS)
def test_an_overlap_is_right_with_enough_local_memory_and_wrong_with_less(case):
    unit, kernel, item, size = NEEDS[case]
    assert needed(unit, kernel, item) == size
    assert lost_read(loop_nest(unit, kernel, item), size, kernel, item) is None
    assert in_order_is_right(unit, kernel, item, size)
    if size:
        assert lost_read(loop_nest(unit, kernel, item), size - 1, kernel, item)
        assert not in_order_is_right(unit, kernel, item, size - 1)


@st.composite
def convolutions(draw, most_shift=0):
    small, depthwise = st.integers(1, 3), draw(st.booleans())
    groups = 1 if depthwise else draw(st.integers(1, 2))
    depth = groups * draw(small)
    channels = (depth if depthwise else groups) * draw(small)
    space = draw(st.integers(1, 2)), draw(st.integers(1, 5)), draw(st.integers(1, 5))
    order, dtype = draw(st.sampled_from([PLANES, TURNED, PIXELS])), "int8"
    x = laid((*space, max(depth, channels)), order, 8, dtype)
    if draw(st.integers(0, 3)) == 3:
        x = x._replace(strides=blocked_strides(x.shape, dtype, draw(st.integers(2, 4))))
    x = x._replace(shape=(*space, depth))
    window, dilation = (draw(small), draw(small)), (draw(st.integers(1, 2)), 1)
    receptive_fields = [(size - 1) * step for size, step in zip(window, dilation, strict=True)]
    top, left = (draw(st.integers(0, reach)) for reach in receptive_fields)
    padding = top, receptive_fields[0] - top, left, receptive_fields[1] - left
    more = {"dilation": dilation} | ({} if depthwise else {"groups": groups})
    kernel, item = convolution(x, window, padding, channels, depthwise, **more)
    item = item._replace(
        outputs=(item.outputs[0]._replace(address=8 + draw(st.integers(-most_shift, most_shift))),)
    )
    lanes = {"row_lanes": draw(st.integers(1, 4)), "channel_lanes": draw(small)}
    return array(draw(st.sampled_from(["rows", "planes"])), **lanes), kernel, item


@settings(max_examples=120)
@given(convolutions(8))
def test_following_all_passes_at_once_equals_following_each_byte(case):
    if overwritten(case[2]):
        assert (size := needed(*case)) == needed_by_brute_force(*case)
        assert in_order_is_right(*case, size)


@settings(max_examples=400)
@given(convolutions(), st.integers(0, 40))
def test_what_the_compiler_allows_is_right(case, local_bytes):
    unit, kernel, item = case
    if in_place.may_overwrite(
        replace(unit, local_bytes=local_bytes), kernel, item.inputs, 0, item.outputs[0]
    ):
        assert needed(*case) <= local_bytes


@pytest.mark.parametrize("case", list(NEEDS)[:9])
def test_the_compiler_asks_for_no_more_and_no_less_than_it_takes(case):
    unit, kernel, item, size = NEEDS[case]
    allowed = [
        in_place.may_overwrite(replace(unit, local_bytes=n), kernel, item.inputs, 0, *item.outputs)
        for n in (size - 1, size)
    ]
    assert allowed == [False, True]


def test_the_compiler_overwrites_nothing_else():
    def allows(kernel, item, number=0, order="rows", **output):
        y = item.outputs[0]._replace(**output)
        return in_place.may_overwrite(array(order, 1 << 20), kernel, item.inputs, number, y)

    plain, same = convolution(X), (CLIP, instruction([ROW], ROW))
    assert allows(*plain) and allows(*same)
    assert allows(*convolution(X, depthwise=True), order="planes")
    assert not allows(*plain, order="planes")
    assert not allows(*plain, order="unknown") and not allows(*same, order="unknown")
    assert not allows(plain[0], instruction([X, X], X), number=1)
    assert allows(*plain, strides=(7, *X.strides[1:]))
    assert not allows(
        *convolution(X._replace(shape=(1, 6, 5, 1)), channels=4), strides=(0, 5, 1, 31)
    )
    assert not allows(*plain, address=4) and not allows(*same, address=1)
    assert not allows(*plain, strides=packed_strides(X.shape, "int8", PIXELS))
    assert not allows(*plain, ring=Ring(1, 6))
    assert not allows(*convolution(X._replace(ring=Ring(1, 6))), ring=None)
    assert not allows(replace(plain[0], stride=(2, 1)), plain[1])
    assert not allows(*NEEDS["its own table"][1:3], number=1)
    assert not allows(POOL, instruction([X], X))


def two_layers(kind, shape):
    m, rng = Model(), np.random.default_rng(0)
    y = m.input(shape, "int8", 0.05)
    for _ in range(2):
        y = weighted_layer(m, rng, y, kind, shape[3], (3, 3))
    return m.build(y)


def outputs(program, inputs, hazards=True):
    return Simulation(program, hazards).memories().infer(inputs)[0]


@pytest.mark.parametrize(
    ("kind", "shape", "machine"),
    [("conv", (1, 3, 64, 12), {}), ("depthwise", (1, 5, 16, 3), {LOCAL: 31})],
)
def test_a_rule_that_is_one_row_too_loose_gives_a_fault_or_wrong_values(
    kind, shape, machine, monkeypatch
):
    def one_row_less(lanes, kernel, inputs, output, held_bytes=in_place.held_bytes):
        return held_bytes(lanes, replace(kernel, padding=(0, 2, 0, 2)), inputs, output)

    model = two_layers(kind, shape)
    options = {"machine": machine, "preferred_data_storage": "unvectorized"}
    sound = assert_equals_litert(model, targets=["axon"], **options)
    monkeypatch.setattr(in_place, "held_bytes", one_row_less)
    enf = build(model, "axon", **options)
    assert estimate(enf).peak_activation_bytes < sound.peak_activation_bytes
    with pytest.raises(Fault, match=r"reads what pass \d+ overwrites; that takes [\d,]+ bytes"):
        estimate(enf, check_hazards=True)
    program = read_enf(enf)
    inputs = random_inputs(program.inputs, np.random.default_rng(0))
    assert (outputs(program, inputs, hazards=False) != invoke(litert(model), inputs)[0]).any()


@pytest.mark.parametrize("kind", ["conv", "depthwise"])
def test_a_compiled_program_is_right_pass_by_pass(kind, monkeypatch):
    model = two_layers(kind, (1, 5, 12, 4))
    program = read_enf(build(model, "axon"))
    assert sum(bool(overwritten(x)) for x in program.run[0] if isinstance(x, Instruction)) == 2
    monkeypatch.setattr(OverwriteChecker, "problem", lambda _, step: overwritten(step.instruction))
    inputs = random_inputs(program.inputs, np.random.default_rng(0))
    assert (outputs(program, inputs, hazards=False) == invoke(litert(model), inputs)[0]).all()


@pytest.mark.parametrize("order", ["planes", "unknown"])
def test_the_machine_states_the_order(order):
    model = two_layers("conv", (1, 12, 32, 4))
    program = read_enf(build(model, "axon"))
    changed = replace(program, machine=program.machine.with_overrides({ORDER: order}))
    with pytest.raises(Fault, match="in use at the same time"):
        Simulation(read_enf(write_enf(changed)))
    figures = assert_equals_litert(model, targets=["axon"], machine={ORDER: order})
    assert figures.peak_activation_bytes > estimate(write_enf(program)).peak_activation_bytes


def problems(*items):
    """Of each kernel and instruction in turn, by one checker."""
    machine = toy_machine(e=replace(mover(1), units={"mac": LANES}))
    checker = OverwriteChecker(machine)
    steps = (
        Step(item._replace(call=Call(repr(kernel))), 0, (), kernel, None) for kernel, item in items
    )
    return [checker.problem(step) for step in steps]


def test_a_verdict_is_reused_only_for_the_same_kernel_and_shift():
    def shifted(source, destination):
        return CLIP, instruction([laid((12,), address=source)], laid((12,), address=destination))

    found = problems(shifted(0, 0), shifted(0, 1), shifted(1, 0), shifted(7, 8), shifted(3, 3))
    assert list(map(bool, found)) == [False, True, False, True, False]
    slices = [
        (Slice(start=(at,), step=(step,)), instruction([ROW], ROW))
        for at, step in ((0, 1), (11, -1))
    ]
    assert list(map(bool, problems(*slices))) == [False, True]


def test_a_lost_read_names_the_first_pass_whose_bytes_do_not_fit():
    item = instruction([laid((12,), address=4)], ROW)
    backwards = Slice(start=(11,), step=(-1,))
    assert lost_read(loop_nest(LANES, backwards, item), 0, backwards, item) == (2, 1, 8)


@pytest.mark.parametrize(
    "rows", [(1, 1, 2, 3, 4), (0, 1, 0, 3, 4), (0, 1, 2, 3, 0)], ids=["first", "middle", "last"]
)
def test_a_pass_that_reads_another_block_is_found_at_either_end_and_in_the_middle(rows):
    x = laid((1, 5, 1, 4))
    kernel, item = ResizeNearest(rows=rows, columns=(0,)), instruction([x], x)
    assert needed(LANES, kernel, item) == needed_by_brute_force(LANES, kernel, item)


def test_elements_that_no_pass_reads_need_no_saving():
    x = laid((4, 8))
    kernel = Slice(start=(0, 1), step=(2, 3))
    for shift in range(12):
        item = instruction([x], laid((2, 3), address=shift))
        unit = Unit(cost=VectorLanes(lanes=1))
        assert needed(unit, kernel, item) == needed_by_brute_force(unit, kernel, item)


def test_the_compiler_compares_the_strides_of_every_axis_longer_than_one():
    kernel, item = convolution(laid((2, 6, 5, 4), PLANES))
    y = item.outputs[0]._replace(strides=(7, *X.strides[1:]))
    assert not in_place.may_overwrite(array("rows", 1 << 20), kernel, item.inputs, 0, y)


def test_where_both_axes_have_one_pitch_the_rows_lie_along_the_width():
    kernel, item = convolution(laid((1, 6, 1, 4), PLANES))
    assert in_place.held_bytes(1, kernel, item.inputs, *item.outputs) == needed(
        array(), kernel, item
    )
