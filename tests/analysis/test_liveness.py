"""Live ranges of small models, against ones worked out by hand."""

import pytest

from helpers.kernel_text import IMAGE, MUL, POOL, kernel, model, port, region, tensor
from npuc import analysis
from npuc.analysis.liveness import joined_pieces, layer_name, pieces, users, view_of
from npuc.dialects import dfg, lir
from npuc.dialects.structure import container_of, ops_of
from npuc.dialects.text import parse_module
from npuc.isa.views import blocked_strides
from npuc.support.errors import NpucError


def ranges(module, memory=None):
    return {value.name_hint: x for value, x in analysis.live_ranges(module, memory).items()}


def test_inputs_live_from_the_start_and_outputs_to_the_end():
    lines = kernel("a", POOL, "x"), f"%v = dfg.view %a : {IMAGE}", kernel("b", MUL, "v", "w")
    small = tensor(1, 1, 5, 1)
    ports = port("x"), port("w", memory="persistent"), port("u", type=small)
    module = model(*ports, region(*lines, kernel("c", POOL, "b"), y="b", z="c"), outputs="yz")
    assert ranges(module) == {
        "x": (64, 0, 3, None),
        "u": (8, 0, 2, None),
        "a": (64, 3, 4, None),
        "b": (64, 4, 7, None),
        "c": (64, 5, 7, None),
        "w": (64, 0, 4, None),
    }
    assert list(ranges(module, "persistent")) == ["w"]
    pressure = analysis.pressure(module)["interlayer"]
    assert list(pressure.values()) == [72, 72, 72, 128, 128, 128, 128, 128]
    b = list(ops_of(module, dfg.KernelOp))[1].results[0]
    assert sorted(user.name for user in users(b)) == ["dfg.kernel", "dfg.output"]


def test_a_cascades_tensors_live_throughout_it_and_a_ring_holds_only_its_slots():
    stripes = {"mapping": "[{tile = [1, 1, 8, 1]}]", "cascade": "[0, 1]"}
    lines = [
        kernel("a", MUL, "x", "x", overwrites=0),
        kernel("b", POOL, "a", overwrites=0, slots=3, **stripes),
        kernel("c", POOL, "b", **stripes),
        kernel("d", POOL, "c"),
        kernel("e", MUL, "d", "d", overwrites=1),
        kernel("f", MUL, "e", "e", overwrites=0, memory="persistent"),
    ]
    found = ranges(model(port("x"), region(*lines, y="f")))
    assert {name: x[:3] for name, x in found.items()} == {
        "x": (64, 0, 1),
        "a": (64, 1, 3),
        "b": (24, 2, 3),
        "c": (64, 2, 4),
        "d": (64, 4, 5),
        "e": (64, 5, 6),
        "f": (64, 6, 7),
    }
    x, a, b, c, d, e, f = (x.tie for x in found.values())
    assert x == a == c != d == e and b is f is None and x[1] == d[1] == 0


def concatenation(shape, axis, strides, joined="[0, 2]"):
    piece = tensor(*shape, strides=strides)
    whole = tensor(*shape[:axis], 3 * shape[axis], *shape[axis + 1 :], strides=strides)
    lines = [kernel(name, MUL, "x", "x", type=piece) for name in "abc"]
    lines.append(kernel("d", f"concat<axis = {axis}>", *"abc", type=whole, joined=joined))
    return model(port("x", type=piece), region(*lines, y="d"))


def test_joined_pieces_lie_in_their_concatenation_which_lives_from_the_first():
    module = concatenation((1, 2, 8, 1), 1, (48, 8, 1, 48))
    found = joined_pieces(container_of(module, dfg.ModelOp))
    assert {x.name_hint: (y.name_hint, at) for x, (y, at) in found.items()} == {
        "a": ("d", 0),
        "c": ("d", 32),
    }
    assert ranges(module) == {"x": (16, 0, 3, None), "d": (48, 1, 5, None), "b": (16, 2, 4, None)}


def test_a_joined_piece_must_start_a_block():
    strides = blocked_strides((1, 2, 2, 6), "int8", 4)
    assert "c" not in ranges(concatenation((1, 2, 2, 2), 3, strides))
    with pytest.raises(NpucError, match="joined operand 1 starts inside a block"):
        ranges(concatenation((1, 2, 2, 2), 3, strides, joined="[1]"))


def test_load_time_commands_come_first_and_an_unused_buffer_lives_at_step_0():
    module = parse_module(
        """lir.program "warboy" do {
        %far = lir.buffer "dram" 64 {role = "resident"}
        %staged = lir.buffer "sram" 64
        %unused = lir.buffer "sram" 64
        %x = lir.buffer "sram" 64
        lir.input "x" %x 64xi8
        %l = lir.layer "copy" "npu"
        lir.part "load" do {
          lir.transfer "load" copy (%far 64xi8) -> (%staged 64xi8) for %l
          lir.transfer "load" copy (%far 64xi8) -> (%staged 64xi8) for %l
        }
        }"""
    )
    lives = {name: (x.first, x.last) for name, x in ranges(module).items()}
    assert lives == {"staged": (0, 1), "unused": (0, 0), "x": (2, 2)}


def test_a_concatenations_operands_follow_each_other_along_its_axis():
    *_, join = ops_of(concatenation((1, 2, 8, 1), 1, (48, 8, 1, 48)), dfg.KernelOp)
    assert [span for _, span in pieces(join)] == [range(2), range(2, 4), range(4, 6)]


def test_a_values_view_starts_a_buffer_of_its_own():
    (x,) = ops_of(model(port("y")), dfg.InputOp)
    assert view_of(x.result, "near")[:5] == ("near", 0, "int8", (1, 8, 8, 1), (64, 8, 1, 64))
    assert view_of(x.result).memory == ""


@pytest.mark.parametrize(("source", "name"), [('from "conv_7"', "conv_7"), ("", "lir.transfer")])
def test_an_instruction_is_named_after_its_layer_if_that_has_a_name(source, name):
    module = parse_module(
        f"""lir.program "warboy" do {{
        %x = lir.buffer "sram" 64
        %l = lir.layer "copy" "npu" {source}
        lir.part "run" do {{
          lir.transfer "shuffle" copy (%x 64xi8) -> (%x 64xi8) for %l
        }}
        }}"""
    )
    (part,) = ops_of(module, lir.PartOp)
    assert layer_name(part.block.first_op) == name
