"""How far `lir-prefetch` moves each load. A stream is words: `L1` loads what `M1` multiplies by."""

import pytest
from xdsl.context import Context

from npuc.dialects import lir
from npuc.dialects.structure import ops_of
from npuc.dialects.text import parse_module
from npuc.passes.context import PassContext
from npuc.passes.lir.prefetch import Prefetch
from npuc.support.errors import NpucError

COMMANDS = {
    "L": 'lir.transfer "load" copy (%far 64xi8) -> (%w{1} 64xi8) for %l{0}',
    "M": 'lir.mac "pe0" matmul (%x 1x2xf32, %w{1} 2x8xf32) -> (%x 1x8xf32) for %l{0}',
    "A": 'lir.transfer "load" copy (%spilled 64xi8) -> (%w{1} 64xi8) for %l{0}',  # An activation.
    "S": 'lir.transfer "shuffle" copy (%x 32xi8) -> (%w{1} 32xi8) for %l{0}',
    "N": 'lir.transfer "shuffle" copy (%near 64xi8) -> (%w{1} 64xi8) for %l{0}',
    "D": 'lir.transfer "store" copy (%far 64xi8) -> (%spilled 64xi8) for %l{0}',
    "K": 'lir.transfer "load" copy (%far 64xi8) -> (%state 64xi8) for %l{0}',
    "C": 'lir.transfer "load" concat<axis = 0> (%far 8xi8, %w{1} 8xi8) -> (%x 16xi8) for %l{0}',
}
"""The first digit is the layer, and the last the buffer of weights."""
COMMANDS["R"] = "\n".join(
    ["lir.repeat 2 do {{", COMMANDS["M"], COMMANDS["M"].replace("l{0}", "l{1}"), "}}"]
)
"""A repeat that starts two layers."""
THREE = "L1 M1 L2 M2 L3 M3"
FIXED = 3 * 64
"""`%x`, `%near` and `%state`."""


def prefetch(stream, sram=1 << 20, loading="", ctx=None, **options):
    def part(when, words):
        lines = (COMMANDS[word[0]].format(word[1], word[-1]) for word in words.split())
        return "\n".join([f'lir.part "{when}" do {{', *lines, "}"]) if words else ""

    numbered = "\n".join(
        f'%w{n} = lir.buffer "sram" 1024\n%l{n} = lir.layer "matmul" "npu" from "{n}"'
        for n in sorted(set(stream + loading) & set("123456"))
    )
    module = parse_module(
        f"""lir.program "warboy" {{machine = [["memories.sram.size", {sram}]]}} do {{
        %far = lir.buffer "dram" 64 {{role = "resident"}}
        %near = lir.buffer "sram" 64 {{role = "resident"}}
        %state = lir.buffer "sram" 64 {{role = "state"}}
        %spilled = lir.buffer "dram" 64
        %x = lir.buffer "sram" 64
        {numbered}
        lir.input "x" %x 64xi8
        {part("load", loading)}
        {part("run", stream)}
        }}"""
    )
    commands = [op for x in ops_of(module, lir.PartOp) if x.when == "run" for op in x.block.ops]
    words = dict(zip(commands, stream.split(), strict=True))
    Prefetch(**options).apply(ctx(module=module) if ctx else Context(), module)
    return " ".join(words[op] for op in module.walk() if op in words)


@pytest.mark.parametrize(
    ("stream", "distance", "expected"),
    [
        ("", 1, ""),
        (THREE, 0, THREE),
        (THREE, 1, "L1 L2 M1 L3 M2 M3"),
        (THREE, 2, "L1 L2 L3 M1 M2 M3"),
        ("S4 L1 M1", 1, "S4 L1 M1"),
        ("M1 M1 M2 M2 L3 M3", 1, "M1 M1 L3 M2 M2 M3"),
        ("M1 M2 S4 L3 M3", 1, "M1 L3 M2 S4 M3"),
        ("M1 M2 M3 L34 M34", 1, "M1 L34 M2 M3 M34"),  # Its own layer does not count.
        ("M1 M2 R34 L5 M5", 2, "M1 L5 M2 R34 M5"),  # A repeat counts once.
        ("M1 M2 L3 M3", 9, "L3 M1 M2 M3"),
        ("M1 A2 M2 L3 M3", 9, "M1 A2 L3 M2 M3"),  # Its engine keeps its order.
        ("M1 M2 L31 M31", 9, "M1 L31 M2 M31"),  # Its buffer is in use.
        ("M1 M2 L31 L4 M31 M4", 9, "M1 L31 L4 M2 M31 M4"),
        ("M1 N2 D2 L3 M3", 9, "L3 M1 N2 D2 M3"),
        ("M1 K2 C2 A2 M2", 9, "M1 K2 C2 A2 M2"),
    ],
)
def test_a_load_of_constants_passes_as_many_layers_as_the_distance(stream, distance, expected):
    assert prefetch(stream, distance=distance) == expected


def room_for(buffers):
    """97% of it holds that many buffers and `%x`, to the byte."""
    return 128 + -(-(buffers * 1024 + 64) * 100 // 97)


@pytest.mark.parametrize("loading", ["", "L1 L1"])
@pytest.mark.parametrize(
    ("sram", "expected"),
    [
        (room_for(2) - 1, THREE),
        (room_for(2), "L1 L2 M1 L3 M2 M3"),
        (room_for(3) - 1, "L1 L2 M1 L3 M2 M3"),
        (room_for(3), "L1 L2 L3 M1 M2 M3"),
    ],
)
def test_a_load_goes_only_as_far_as_there_is_room(sram, expected, loading):
    assert prefetch(THREE, sram, loading, distance=9) == expected


def test_a_buffer_takes_room_from_its_first_use_to_its_last():
    assert prefetch("M1 L2 M2", room_for(2) - 1) == "M1 L2 M2"
    assert prefetch("M1 S2 M2 L3 M3", room_for(2), distance=9) == "L3 M1 S2 M2 M3"
    assert prefetch("M1 S2 M1 M2 L3 M3", room_for(2), distance=9) == "M1 S2 M1 L3 M2 M3"
    assert prefetch("M1 M2 L31 M31", room_for(2), distance=9) == "M1 L31 M2 M31"


def test_a_limit_bounds_the_working_bytes_of_all_memories():
    stream, elsewhere = THREE, 64
    two = room_for(2) - 128 + elsewhere
    assert prefetch(stream, limit=two - 1, distance=9) == stream
    assert prefetch(stream, limit=two, distance=9) == "L1 L2 M1 L3 M2 M3"
    assert prefetch(stream, room_for(2), limit=1 << 20, distance=9) == "L1 L2 M1 L3 M2 M3"


def test_a_limit_below_the_peak_leaves_the_room_under_the_peak():
    stream = "S4 S5 S6 M4 M5 M6 M1 L2 M2"
    assert prefetch(stream, limit=0) == "S4 S5 S6 M4 M5 M6 L2 M1 M2"


@pytest.mark.parametrize("limit", [None, 0, 1 << 20])
def test_less_is_prefetched_until_the_later_passes_can_place_it(limit):
    class Fussy(PassContext):
        def fits(self, module, within=None):
            assert module is self.module
            asked.append(within)
            return len(asked) > 2

    asked, stream = [], "S4 S5 S6 M4 M5 M6 M1 L2 M2 L3 M3"
    found = prefetch(stream, room_for(3), ctx=Fussy, limit=limit, distance=2)
    assert found == "S4 S5 S6 M4 M5 L2 M6 M1 L3 M2 M3" and asked == [limit or None] * 3
    asked = []
    assert prefetch(THREE, 3 * 1024 + FIXED, ctx=Fussy) != THREE and asked == []


def test_a_negative_distance_is_an_error():
    with pytest.raises(NpucError, match="the distance is -1; it must be zero or more"):
        prefetch(THREE, distance=-1)


def test_a_buffer_that_only_the_load_uses_takes_no_room_in_the_run():
    assert prefetch("M1 L2 M2", room_for(2), "L3") == "L2 M1 M2"


def test_a_load_may_land_just_after_the_first_command_but_not_in_a_full_one():
    assert prefetch("C2 M1 L3 M3 M2", room_for(3), distance=9) == "C2 L3 M1 M3 M2"
    assert prefetch("M1 M2 S4 M2 L3 M3", room_for(2), distance=9) == "M1 M2 S4 L3 M2 M3"
