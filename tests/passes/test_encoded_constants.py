"""A target's encoding decides the size of each tile of a constant, before allocation."""

import zlib
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from helpers.reference import BUILDS, assert_same, invoke, litert, random_inputs
from helpers.tflite_models import Model, weighted_layer
from npuc import plugins
from npuc.compiler import compile
from npuc.isa.enf import read_enf
from npuc.isa.instructions import unroll
from npuc.kernels import Spec
from npuc.kernels.convolution import Dense
from npuc.passes.target import ConstantEncoding, load_target
from npuc.plugins import NpucError
from npuc.runtime import estimate, sync
from npuc.simulator import Simulation
from npuc.support.plugins import Scope

DEPTH, OUTPUTS = 512, 256
SMALL = {"memories.sram.size": 48 << 10}


@dataclass(frozen=True, kw_only=True)
class Inflating(Dense):
    name = "inflating.dense"

    outputs: int

    def output_shape(self, x, weights):
        return x.shape[0], self.outputs

    def work(self, inputs, output):
        return super().work([inputs[0], Spec((self.outputs, DEPTH), "int8")], output)

    def measures(self, inputs, output):
        return {}

    def run(self, inputs, output):
        weights = np.frombuffer(zlib.decompress(inputs[1].tobytes()), np.int8)
        return super().run([inputs[0], weights.reshape(-1, DEPTH), *inputs[2:]], output)


@dataclass(frozen=True)
class Deflate(ConstantEncoding):
    padding: int = 0
    """Zero bytes to add for each weight, which zlib ignores."""

    def operands(self, kernel):
        return [1] if kernel.name == "dense" else []

    def encode(self, kernel, operand, tile):
        return zlib.compress(tile.tobytes(), 1) + bytes(self.padding * tile.size)

    def decoding_kernel(self, kernel, inputs):
        return Inflating(**dict(kernel.parameters()), outputs=inputs[1].shape[0])


@cache
def model():
    """The weights of the first half of the outputs are nearly all zero."""
    m, rng = Model(), np.random.default_rng(0)
    y = weighted_layer(m, rng, m.input((1, DEPTH), "int8", 0.05, 3), "dense", OUTPUTS)
    buffer = m.model.buffers[m.graph.tensors[m.graph.operators[0].inputs[1]].buffer]
    weights = np.frombuffer(bytes(buffer.data), np.uint8).reshape(OUTPUTS, DEPTH).copy()
    weights[: OUTPUTS // 2, 8:] = 0
    buffer.data = weights.reshape(-1)
    return m.build(y)


@pytest.fixture
def build():
    def with_encoding(encoding, **options):
        warboy = load_target("warboy")
        kernels = {"engines.pe0.units.mac.kernels.inflating\\.dense": {}}
        target = replace(warboy, machine=warboy.machine.with_overrides(kernels), encoding=encoding)
        plugins.add_target("chip", target)
        return compile(model(), target_npu="chip", **options)

    with Scope():
        plugins.add_operator(Inflating)
        yield with_encoding


def streams(enf):
    """The size of the weights that each dense instruction reads."""
    code = (x for piece in read_enf(enf).run for x in unroll(piece))
    return [x.inputs[1].bytes for x in code if getattr(x, "unit", "") == "mac"]


def assert_gives_reference(enf):
    with sync.create_runner(enf) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
        assert_same(runner.run(inputs), invoke(litert(model()), inputs))


@pytest.mark.parametrize("options", BUILDS, ids=str)
def test_each_tile_has_its_own_size_and_gives_the_reference_values(build, options):
    assert_gives_reference(enf := build(Deflate(), machine=SMALL, **options))
    sizes = streams(enf)
    assert max(sizes) > 10 * min(sizes)
    figures = estimate(enf)
    assert sum(sizes) < figures.constant_bytes < 0.6 * DEPTH * OUTPUTS
    assert figures.memories["dram"].traffic_bytes < 0.6 * DEPTH * OUTPUTS


def test_the_tiler_budgets_for_the_encoded_size(build):
    options = {"machine": SMALL, "optimize_level": 0}
    plain, swollen = build(None, **options), build(Deflate(padding=3), **options)
    assert len(streams(swollen)) >= 4 * len(streams(plain))
    assert_gives_reference(swollen)


def test_weights_stay_resident_if_they_fit_once_encoded(build):
    options = {"machine": {"memories.sram.size": 112 << 10}, "optimize_level": 1}
    plain, encoded = (estimate(build(x, **options)).memories["sram"] for x in (None, Deflate()))
    assert plain.resident_bytes < 8192 and encoded.resident_bytes > DEPTH * OUTPUTS // 2


def test_the_simulator_decodes_the_bytes_in_memory(build):
    program = read_enf(build(Deflate(), optimize_level=0))
    stream = max(program.segments, key=lambda segment: len(segment.data))
    zeros = stream._replace(data=zlib.compress(bytes(DEPTH * OUTPUTS)))
    inputs = random_inputs(program.inputs, np.random.default_rng(0))
    results = [
        Simulation(replace(program, segments=segments)).memories().infer(inputs)[0]
        for segments in (program.segments, (*program.segments, zeros))
    ]
    assert (results[0] != results[1]).mean() > 0.4


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"operands": lambda *_: [0]}, "the target encodes input 0 of dense, which is no constant"),
        ({"encode": lambda *_: None}, "the target's encoding gives no bytes for dense"),
        ({"encode": lambda *_: 1 / 0}, "the target's encoding fails .*ZeroDivisionError"),
    ],
)
def test_a_faulty_encoding_gets_one_clear_message(build, members, message):
    with pytest.raises(NpucError, match=message):
        build(type("Faulty", (Deflate,), members)(), optimize_level=0)
