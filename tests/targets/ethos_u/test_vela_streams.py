"""Vela's streams for random layers: their values, and the edits that the checks must catch."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

from helpers.containers import Edited, in_micro, in_npuc, samples_for
from helpers.paths import shared
from helpers.random_layers import LAST_LAYERS, LAYERS, chain, side_by_side
from helpers.reference import assert_same, invoke, litert
from helpers.tflite_models import branching_network
from helpers.vela import vela
from npuc.isa.instructions import Instruction
from npuc.runtime.loading import load_simulation
from npuc.simulator import Fault
from npuc.support.errors import NpucWarning
from npuc.targets.ethos_u.container.file import Container
from npuc.targets.ethos_u.operations import Elementwise, Operation
from npuc.targets.ethos_u.stream.commands import ACTIONS, unpack_payload
from npuc.targets.ethos_u.stream.decoding import decode_stream, to_commands
from npuc.targets.ethos_u.stream.encoding import encode_stream

OLD_CORE = "--debug-force-legacy-core"
APART = {"dense", "total", "integer_arithmetic", "arg_max"}
LEFT_OUT = {
    "int8": APART,
    # LiteRT lacks the first four. Vela clamps a transpose as int8, and fails on some PReLUs.
    "uint8": APART | {"absolute", "squared_difference", "function", "matmul", "transpose", "prelu"},
    # LiteRT lacks or approximates these.
    "int16": APART | {"prelu", "function", "logistic", "matmul", "squared_difference"},
}
WRONG_IN_OLD_CORE = {"squared_difference", "transposed_conv", "absolute"}
"""It gives an intermediate result the shape of a broadcast operand, pads a transposed convolution
of stride 1 as if it were an ordinary one, and divides the scales of ABS in float32."""


@cache
def layers(dtype, old, seed):
    names = sorted(set(LAYERS) - LEFT_OUT[dtype] - (WRONG_IN_OLD_CORE if old else set()))
    model = side_by_side([*names, *["add"] * 3], dtype, seed)  # It has many forms.
    return model, vela(model, *[OLD_CORE] * old, macs=256 if seed % 2 else 128)


def works(file):
    return [work for _, stream in Container(file).streams.values() for work in stream]


def assert_equals_litert(model, file):
    (sample,) = samples_for(file, 1)
    assert_same(in_npuc(file, [sample]), invoke(litert(model), sample))


BUILDS = [
    *((dtype, False, seed) for dtype in LEFT_OUT for seed in (0, 1)),
    ("int8", True, 0),
    ("int16", True, 1),
]


@pytest.mark.parametrize(("dtype", "old", "seed"), BUILDS)
def test_each_kind_of_layer_gives_litert_s_values(dtype, old, seed):
    assert_equals_litert(*layers(dtype, old, seed))


def test_those_layers_reach_the_chips_settings():
    kernels = [work.kernel for build in BUILDS for work in works(layers(*build)[1])]
    seen = {pair for kernel in kernels for pair in kernel.parameters()}
    modes = "mul add sub min max abs clz shr shl average reduce_sum"
    assert seen >= {("mode", mode) for mode in modes.split()}
    assert seen >= {("upscale", "zeros"), ("upscale", "nearest"), ("accumulator_bits", 40)}
    assert seen >= {("rescaled", "a"), ("rescaled", "b"), ("swapped", True), ("clip", "int8")}
    assert {"tiles", "scalar", "dilation", "stride", "part_kernel"} <= {name for name, _ in seen}
    assert any(getattr(kernel, "divides", False) for kernel in kernels)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_dense_layers_give_micros_values(dtype):
    file = vela(model := side_by_side(["dense"] * 4, dtype, 0))
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_micro(model, samples))


def test_layers_with_results_in_int32():
    model = side_by_side([*LAST_LAYERS] * 3, "int8", 0)
    (sample,) = samples_for(file := vela(model), 1)
    sample = [x >> 17 if x.dtype == np.int32 else x for x in sample]
    assert_same(in_npuc(file, [sample]), invoke(litert(model), sample))


def test_the_built_in_sigmoid_is_within_one_step():
    file = vela(model := side_by_side(["logistic"], "int16", 0))
    with pytest.warns(NpucWarning, match="approximate"):
        (actual,) = in_npuc(file, samples := samples_for(file, 1))
    assert np.abs(actual.astype(int) - in_micro(model, samples)[0]).max() == 1


CHAINS = ["conv depthwise add max_pool", "softmax resize_bilinear mul pad", "concat conv mean add"]


@pytest.mark.parametrize("seed", range(6))
def test_layers_in_a_row(seed):
    """Here operations overlap, and pass NHCWB16 tensors and rolling buffers to each other."""
    model = chain(CHAINS[seed % 3].split(), "int8", seed, (1, 30, 14, 21))
    goal = "Size" if seed < 3 else "Performance"
    assert_equals_litert(model, vela(model, optimise=goal, macs=256 if seed % 2 else 128))


@pytest.mark.parametrize("build", [("int8", False, 0), ("int16", False, 1)])
def test_npuc_encodes_velas_operations_as_vela_does(build):
    """Equal bounds in the SHRAM show that npuc counts banks by Vela's rules."""
    container = Container(layers(*build)[1])
    for position, (chip, stream) in container.streams.items():
        regions = container.sections[position].regions
        stream = [work for work in stream if not getattr(work.kernel, "tiles", ())]
        commands = [x for work in stream for x in to_commands(work, 0, "flash")]

        def locate(view, regions=regions):
            number = int(view.memory == regions[1].memory)
            return number, view.address - regions[number].address

        _, again = decode_stream(encode_stream(chip, commands, locate), regions)
        assert len(again) == sum(isinstance(x, Instruction) for x in commands)
        for ours, theirs in zip(again, stream, strict=True):
            assert (ours.inputs, ours.outputs) == (theirs.inputs, theirs.outputs)
            assert ours.kernel == theirs.kernel
            for name in shram_bounds(ours):
                assert ours.registers[name] == theirs.registers[name]


def shram_bounds(work):
    second = isinstance(work.kernel, Elementwise) and work.kernel.has_ifm2
    second = second and work.inputs[1].bytes > 2  # Vela gives one element no bank, and npuc does.
    names = ["IFM_IB_END", "AB_START", *["IFM2_IB_START"] * second]
    return names if isinstance(work.kernel, Operation) else []


def with_parameter(word, value):
    return word & 0xFFFF | value << 16


EDITS = {
    "DMA_WAIT": lambda word: ACTIONS["PMU_MASK"],
    "KERNEL_WAIT": lambda word: ACTIONS["PMU_MASK"],
    "BLOCKDEP": lambda word: with_parameter(word, 3),
    "IFM_IB_END": lambda word: with_parameter(word, (word >> 16) // 2),
    "AB_START": lambda word: with_parameter(word, (word >> 16) + 1),
    "IFM2_IB_START": lambda word: with_parameter(word, (word >> 16) - 1),
    "OFM_BLK_WIDTH_M1": lambda word: with_parameter(word, 63),
}


def verdicts(file, most=4):
    """For edits to the first few commands of each kind: how many are caught, and how many pass."""
    edited, caught, passed = Edited(file), Counter(), Counter()
    words = edited.payload()
    _, commands = unpack_payload(words.tobytes())
    start = len(words) - commands[-1].position - 1
    first = next(x.position for x in commands if x.name in ACTIONS and x.name != "DMA_START")
    load_simulation(edited.pack())
    for name, edit in EDITS.items():
        places = [x.position for x in commands if x.name == name]
        # The first BLOCKDEP follows no operation.
        places = [start + x for x in places if name != "BLOCKDEP" or x > first]
        for place in [x for x in places if edit(int(words[x])) != words[x]][:most]:
            original, words[place] = words[place], edit(int(words[place]))
            try:
                load_simulation(edited.pack())
                passed[name] += 1
            except Fault as fault:
                assert fault.kind == "conflict"
                caught[name] += 1
            words[place] = original
    return caught, passed


@pytest.mark.parametrize(("name", "macs"), [(None, 256), ("ic_resnet8_int8", 128)])
def test_a_word_that_makes_the_stream_unsafe_is_caught(name, macs):
    """Some edits of BLOCKDEP and of the block are harmless, as Vela leaves a margin."""
    model = shared(f"models/{name}.tflite") if name else branching_network()
    caught, passed = verdicts(vela(model, macs=macs))
    assert set(EDITS) - set(caught) <= (set() if name else {"KERNEL_WAIT"})  # It has none.
    assert set(passed) <= {"BLOCKDEP", "OFM_BLK_WIDTH_M1"}
    assert passed.total() <= 2
