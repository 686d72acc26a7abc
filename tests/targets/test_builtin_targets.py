import numpy as np
import pytest

from helpers.paths import DIGITS
from helpers.reference import assert_equals_litert, build
from helpers.tflite_models import VALID, Model, weighted_layer
from npuc.isa.enf import read_enf
from npuc.isa.instructions import Instruction, unroll
from npuc.passes.target import load_target
from npuc.runtime import sync
from npuc.support.errors import NpucError, NpucWarning


def one_layer(shape, *args, **options):
    m = Model()
    x = m.input(shape, "int8", 0.1)
    return m.build(weighted_layer(m, np.random.default_rng(0), x, *args, **options))


def instructions(program):
    return [i for piece in program.run for i in unroll(piece) if isinstance(i, Instruction)]


def test_two_pes_share_a_layer():
    model = one_layer((1, 56, 56, 32), "conv", 64, (3, 3))
    one, two = (assert_equals_litert(model, targets=[t]) for t in ("warboy", "warboy-2pe"))
    work = one.engines["pe0"]["useful"]
    for engine in ("pe0", "pe1"):
        assert two.engines[engine]["useful"] == pytest.approx(work / 2, rel=0.05)
    assert two.cycles < one.cycles


def test_warboy_loads_weights_once():
    estimate = sync.create_runner(one_layer((1, 2000), "dense", 500)).estimate()
    assert estimate.memories["sram"].resident_bytes >= 1_000_000
    assert estimate.memories["dram"].traffic_bytes < 10_000
    assert estimate.cold_cycles - estimate.cycles > 1_000_000 / 33


def test_axon_keeps_channel_planes_with_4_byte_rows_in_one_buffer():
    enf = build(one_layer((1, 7, 5, 3), "conv", 2), "axon", optimize_level=1)
    program = read_enf(enf)
    (conv,) = instructions(program)
    assert conv.inputs[0].strides[1:] == (8, 1, 56)
    assert [view.memory for view in conv.inputs + conv.outputs] == [
        "interlayer",
        *["nvm"] * 3,
        "interlayer",
    ]
    assert sync.create_runner(enf).estimate().peak_activation_bytes == 5 * 56


def test_axon_fetches_commands_from_non_volatile_memory():
    estimate = sync.create_runner(build(DIGITS, "axon")).estimate()
    fetched = estimate.memories["nvm"].traffic_bytes - estimate.constant_bytes
    assert 0.8 * estimate.command_bytes < fetched <= estimate.command_bytes


def test_a_fallback_records_the_rule_and_the_value():
    model = one_layer((1, 2, 90, 2), "conv", 2, stride=(1, 40), padding=VALID)
    estimate = assert_equals_litert(model, targets=["axon"])
    assert estimate.layers[0].reason == "stride 40 is above Axon's limit of 31"
    assert (estimate.host_ops, estimate.npu_mac_share) == (1, 0)


def test_a_model_too_large_for_axon_warns_and_runs():
    model = one_layer((1, 380, 380, 3), "conv", 4)
    with pytest.warns(NpucWarning, match=r"[\d,]+ bytes of interlayer, and Axon has 524,288"):
        sync.create_runner(model, compiler_config={"target_npu": "axon"})
    assert_equals_litert(model, targets=["axon"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"memories.sram.size": 0}, "size is 0; it must be positive"),
        ({"memories.sram.sise": 1}, "did you mean 'size'"),
        ({"memories.sdram.size": 1}, "unknown table 'sdram'"),
        ({"npu.working": "cache"}, "unknown memory 'cache'"),
    ],
)
def test_a_wrong_machine_is_refused(overrides, message):
    with pytest.raises(NpucError, match=message):
        load_target("warboy", overrides)
