from dataclasses import replace

import pytest

from helpers.programs import conv, copy, toy_machine, toy_program, view
from npuc.isa.instructions import Call, Instruction, Wait
from npuc.isa.machine import Driver, Power
from npuc.isa.program import Layer
from npuc.simulator import Fault, Simulation

ARRAY = "engines.mac.units.mac.cost"


def estimate(*commands, machine=None, **fields):
    return Simulation(toy_program(*commands, machine=machine, **fields)).estimate()


def array(**costs):
    return toy_machine().with_overrides({f"{ARRAY}.{key}": x for key, x in costs.items()})


def wide_conv(stride):
    """A 1x4 filter over 3 channels, to a row of 8 pixels of 2 channels."""
    narrow = conv(8, 2, depth=3, stride=(1, stride))
    x, weights = view("near", 0, 1, 1, 7 * stride + 4, 3), view("near", 256, 2, 1, 4, 3)
    output = view("near", 2048, 1, 1, 8, 2)
    return narrow._replace(inputs=(x, weights, *narrow.inputs[2:]), outputs=(output,))


@pytest.mark.parametrize(
    ("costs", "instruction", "causes"),
    [
        # Four steps of 5 lanes, each 2 + 5 cycles. With 8 lanes at work 40 MACs would take 25.
        ({"step_cycles": 2, "lane_cycles": 1}, conv(5, 2), {"compute": 25, "lanes": 3}),
        ({"weight_cycles": 3}, conv(8, 2), {"compute": 4, "weights": 24}),
        ({"halo_cycles": 2}, conv(8, 2), {"compute": 4}),
        ({"halo_cycles": 2}, wide_conv(1), {"compute": 12, "halo": 66}),
        ({"fetch_cycles": 4}, conv(8, 2), {"compute": 4, "fetch": 16}),
        ({"fetch_cycles": 4}, wide_conv(1), {"compute": 12, "fetch": 12}),
        ({"fetch_cycles": 4}, wide_conv(2), {"compute": 12, "fetch": 24}),
    ],
)
def test_each_cost_of_an_array_is_charged_under_its_own_name(costs, instruction, causes):
    (layer,) = estimate(instruction, machine=array(**costs)).layers
    assert layer.causes == causes | {"overhead": 5}
    assert layer.cycles == sum(layer.causes.values())


@pytest.mark.parametrize(
    ("instruction", "words"),
    [
        (conv(5, 2, depth=40), "width 5 fills 5 of 8 lanes"),
        (conv(9, 2, depth=20), "width 9 fills 9 of 16 lanes"),
        (conv(8, 3, depth=20), "a tile of 3 channels fills 3 of 4 channel lanes"),
        (conv(8, 2), ""),
    ],
)
def test_a_layer_says_why_its_lanes_are_empty(instruction, words):
    assert estimate(instruction).layers[0].lanes == words


def test_a_slice_pays_only_for_what_it_takes():
    call = Call("slice", (("start", (0,)), ("step", (1,))))
    part = Instruction("transfer", "a", call, (view("far", 0, 800),), (view("near", 2048, 40),), 0)
    figures = estimate(part)
    assert (figures.cycles, figures.memories["far"].traffic_bytes) == (10, 40)


def test_hidden_transfers_cost_nothing_and_the_rest_is_split_three_ways():
    on_host = copy("cpu", view("far", 0, 30), view("far", 2048, 30))._replace(unit="host", layer=2)
    upload = copy("a", view("far", 0, 400), view("near", 3000, 400))._replace(layer=1)
    program = toy_program(conv(8, 2, depth=20), upload, Wait("cpu", "a"), on_host)
    layers = tuple(Layer(name, "copy", "npu") for name in "abc")
    figures = Simulation(replace(program, layers=layers)).estimate()
    assert [layer.cycles for layer in figures.layers] == [25, 75, 30]
    assert [layer.limit for layer in figures.layers] == ["compute", "transfer:far", "host"]
    assert (figures.npu_us, figures.transfer_us, figures.host_us) == (0.25, 0.75, 0.3)
    assert figures.layers[0].utilisation == 20 / 25


def test_the_driver_converts_only_ports_with_awkward_rows():
    driver = Driver(call_cycles=100, conversion_cycles=0.5, free_row=32)
    ports = {
        "inputs": [view("near", 0, 1024), view("far", 0, 2, 20)],
        "outputs": [view("far", 0, 6)],
    }
    figures = estimate(conv(8, 2), machine=replace(toy_machine(), driver=driver), **ports)
    assert figures.driver_cycles == {"inputs": 20, "call": 100, "outputs": 3}
    assert (figures.cycles, figures.host_us) == (9 + 123, 1.23)
    assert sum(figures.engines["mac"].values()) == figures.cycles


def test_energy_is_a_steady_current_and_a_charge_for_traffic():
    move = copy("a", view("far", 0, 400), view("near", 2048, 400))
    assert estimate(move).energy_uj is None
    machine = replace(toy_machine(), power=Power(volts=2, milliamps=3))
    machine = machine.with_overrides({"memories.far.picocoulombs_per_byte": 5})
    assert estimate(move, machine=machine).energy_uj == pytest.approx(2 * (3 + 2) / 1e3)


def test_fetching_an_instruction_takes_its_memorys_bandwidth():
    move = copy("a", view("near", 0, 64), view("near", 2048, 64))
    assert (estimate(move).cycles, estimate(move._replace(fetch=("far", 400))).cycles) == (16, 100)
    with pytest.raises(Fault, match="mac cannot fetch 8 bytes from far"):
        estimate(conv(8, 2)._replace(fetch=("far", 8)))


def test_a_local_memory_is_no_working_memory():
    move = copy("a", view("far", 0, 64), view("near", 2048, 64))
    local = toy_machine().with_overrides({"memories.near.local": True})
    assert estimate(move).peak_activation_bytes == 8192
    assert estimate(move, machine=local).peak_activation_bytes == 4096
