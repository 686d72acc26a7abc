"""--check-values on changes that only inputs at rounding boundaries show."""

from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

from helpers.onnx_models import Graph
from helpers.paths import DIGITS, command
from helpers.tflite_models import Model, weighted_layer
from npuc.compiler import compile
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.interpreter.boundaries import boundary_change
from npuc.compiler.pipelines.interpreter.trace import WeightedCall
from npuc.compiler.pipelines.manager import run_passes
from npuc.compiler.pipelines.value_check import ValueCheck, ValuesChanged
from npuc.dialects import dfg, graph, lir
from npuc.dialects.blobs import Blob
from npuc.dialects.structure import ops_of
from npuc.frontends import read_module
from npuc.kernels.convolution import Dense
from npuc.kernels.rounding import scale_table
from npuc.support.errors import UsageError

CHANNELS = 7


def deep_network(dtype="int8"):
    m, rng = Model(), np.random.default_rng(0)
    y = m.input((1, 4, 4, 3), dtype, 0.05, 0 if dtype == "int8" else 128)
    for _ in range(4):
        y = weighted_layer(m, rng, y, "conv", CHANNELS, (3, 3))
        y = weighted_layer(m, rng, y, "depthwise", CHANNELS, (3, 3))
    return m.build(weighted_layer(m, rng, y, "dense", CHANNELS))


@dataclass(frozen=True)
class Nudge(ModulePass):
    """Adds `by` to one channel of the bias of the layer with that number, at any stage."""

    name = "nudge"
    layer: int
    by: int

    def apply(self, ctx, op):
        holders = (
            *ops_of(op, graph.ConstantOp),
            *ops_of(op, dfg.ConstantOp),
            *ops_of(op, lir.BufferOp),
        )
        biases = [x for x in holders if x.data and len(x.data.data) == 4 * CHANNELS]
        biases = [x for x in biases if isinstance(x, lir.BufferOp) or x.tensor.dtype == "int32"]
        bias = biases[self.layer].data.array("int32").copy()
        bias[self.layer % CHANNELS] += self.by
        biases[self.layer].data = Blob.of(bias)


def checked(model, earlier, step):
    module = read_module(model, "", {})
    run_passes(module, parse_passes(earlier))
    run_passes(module, [step], [ValueCheck()])


@pytest.mark.parametrize("layer", range(9))
def test_a_bias_that_is_one_off_is_caught_in_any_layer_and_at_any_stage(layer):
    stages = ["graph-pipeline", "dfg-pipeline", "cdfg-pipeline", "gir-pipeline", "lir-pipeline"]
    earlier = ",".join(stages[: 1 + layer % 5])
    with pytest.raises(
        ValuesChanged, match=f"nudge changed values, first in layer 't{3 * layer + 3}'"
    ):
        checked(
            deep_network(["int8", "uint8"][layer % 2]), earlier, Nudge(layer, (-1) ** (layer // 2))
        )


def test_a_bias_of_a_qdq_group_is_checked_before_the_group_is_fused():
    g, rng = Graph(), np.random.default_rng(0)

    def quantised(real, scale):
        return g.op("DequantizeLinear", g.op("QuantizeLinear", real, scale), scale)

    weights = g.op("DequantizeLinear", rng.integers(-127, 127, (CHANNELS, 40), "int8"), 2.0**-7)
    bias = g.op("DequantizeLinear", rng.integers(-999, 999, CHANNELS, "int32"), 2.0**-12)
    y = g.op("Gemm", quantised(g.input((1, 40)), 2.0**-5), weights, bias, transB=1)
    model = g.build(quantised(y, 0.3))
    checked(model, "", Nudge(0, 0))
    with pytest.raises(ValuesChanged, match="a channel's bias is"):
        checked(model, "", Nudge(0, 1))


WEIGHTS = np.random.default_rng(0).integers(-127, 127, (2, 9), "int8")


def call(bias=(100, -7), scale=0.002, weights=WEIGHTS, dtype="int8", **parameters):
    kernel = Dense(**parameters)
    scales = scale_table(scale, np.ones(1), 1, kernel.rounding)
    inputs = [np.zeros(1, dtype), weights, np.int32(bias), scales]
    return WeightedCall.of("layer", kernel, inputs, np.zeros(1, dtype))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (call(), call((100, -6)), "bias is -6, not -7"),
        (call(input_zero=-128), call((99, -7), input_zero=-128), "bias is 99, not 100"),
        (call(clamp=(0, 1)), call((101, -7), clamp=(0, 1)), "bias is 101"),
        (call(dtype="int16"), call((101, -7), dtype="int16"), "bias is 101"),
        (call(rounding="even"), call((101, -7), rounding="even"), "bias is 101"),
        (call(), call((101, -7), weights=WEIGHTS[:, ::-1]), "bias is 101"),
        (call(), call(scale=0.0020001), "scale is 0.00200"),
        (call(scale=0.0021), call(scale=0.0021, rounding="away"), "rounding is away, not double"),
    ],
)
def test_a_channel_that_rounds_differently(old, new, cause):
    layer, change = boundary_change([old], [new])
    assert layer == "layer" and cause in change


@pytest.mark.parametrize(
    "new",
    [
        call(input_zero=5, clamp=(0, 50)),
        call((-7, 100), weights=WEIGHTS[::-1], input_zero=5),
        call(np.array([100, -7]) - 5 * WEIGHTS.sum(1)),
        call(dtype="uint8", input_zero=133, output_zero=128),
        call(scale=0.004, input_zero=5),
    ],
    ids=["fused clamp", "reordered", "zero point folded", "unsigned", "another tensor"],
)
def test_exact_rewrites_of_a_channel_pass(new):
    assert boundary_change([call(input_zero=5)], [new]) == ("", "")


def test_a_change_that_no_input_can_show_passes():
    """Sums are multiples of 64 here, and the boundaries lie between them."""
    weights = np.full((2, 1), 64, np.int8)
    old, new = (call((bias, 0), 2**-8, weights) for bias in (10, 11))
    assert boundary_change([old], [new]) == ("", "")


def test_whole_steps_are_left_to_the_outputs():
    """A pass may move them between a bias and the addition of a constant."""
    old, new = (call((bias, 0), 2**-8, rounding="short") for bias in (0, 256))
    assert boundary_change([old], [new]) == ("", "")


@dataclass(frozen=True)
class Lower(ModulePass):
    name = "lower"

    def apply(self, ctx, op):
        for clamping in ops_of(op, graph.ClampingOp):
            clamping.clamp = (0, 990)


def test_more_samples_find_a_rare_change():
    text = b"""graph.model do {
      %x = graph.input "x" : tensor<1xi32>
      %y = graph.binary %x, %x {function = "max", clamp = [0, 1000]} : tensor<1xi32>
      graph.output "y" %y
    }"""
    zero = [np.zeros(1, np.int32)]
    for check in (ValueCheck(), ValueCheck(zero), ValueCheck(count=3)):
        run_passes(read_module(text, "", {}), [Lower()], [check])
    for check in (ValueCheck(count=400), ValueCheck(zero, count=400)):
        with pytest.raises(ValuesChanged, match="lower changed values"):
            run_passes(read_module(text, "", {}), [Lower()], [check])


@pytest.mark.parametrize(
    "line", [("npuc", "compile", "--target-ir", "graph"), ("npuc-opt", "-p", "graph-fuse")]
)
def test_the_flag_turns_the_check_on(line, tmp_path):
    done = command(*line, DIGITS, "--check-samples", 5, "-o", tmp_path / "m.mlir")
    assert done.returncode == 0 and ": same values" in done.stderr


@pytest.mark.parametrize("samples", [0, 1025])
def test_the_number_of_samples_is_limited(samples):
    with pytest.raises(UsageError, match="from 1 to 1,024"):
        compile(DIGITS, check_samples=samples)
