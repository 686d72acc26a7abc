"""A batch must equal separate runs, from a model, a graph or a dfg."""

import numpy as np
import onnx
import pytest

from helpers.paths import DIGITS, command
from helpers.reference import assert_same, build, random_inputs
from helpers.tflite_models import branching_network
from npuc.compiler import compile
from npuc.runtime import sync
from npuc.support.errors import NpucError, UsageError

GRAPHS = {
    "reshape and transpose": """
        %x = graph.input "x" : tensor<1x12x!q>
        %a = graph.add %x, %x : tensor<1x12x!q>
        %b = graph.reshape %a : tensor<3x4x!q>
        %c = graph.transpose %b {permutation = [1, 0]} : tensor<4x3x!q>
        %y = graph.reshape %c : tensor<1x2x3x2x!q>""",
    "transpose of equal and unit axes": """
        %x = graph.input "x" : tensor<1x2x2x2x!q>
        %a = graph.add %x, %x : tensor<1x2x2x2x!q>
        %y = graph.transpose %a {permutation = [3, 0, 1, 2]} : tensor<2x1x2x2x!q>""",
    "reduction over the first axis": """
        %x = graph.input "x" : tensor<3x4x!q>
        %a = graph.mean %x {axes = [0]} : tensor<1x4x!q>
        %y = graph.sub %x, %a : tensor<3x4x!q>""",
    # For 3 samples the shapes still broadcast, but along the wrong axis.
    "broadcast from a lower rank": """
        %x = graph.input "x" : tensor<1x3x!q>
        %k = graph.input "k" : tensor<1x!q>
        %y = graph.add %x, %k : tensor<1x3x!q>""",
    "slice, pad and concat along the first axis": """
        %x = graph.input "x" : tensor<2x2x!q>
        %a = graph.slice %x {start = [1, 0], step = [-1, 1]} : tensor<2x2x!q>
        %b = graph.slice %x {start = [0, 0], step = [1, 1]} : tensor<1x2x!q>
        %c = graph.pad %b {before = [1, 0], after = [0, 0]} : tensor<2x2x!q>
        %y = graph.concat %a, %c {axis = 0} : tensor<4x2x!q>""",
    "constants with a first axis": """
        %x = graph.input "x" : tensor<2x2x!q>
        %k = graph.constant [1, 20, 3, 40] : tensor<2x2x!q>
        %a = graph.add %x, %k : tensor<2x2x!q>
        %y = graph.concat %a, %k {axis = 1} : tensor<2x4x!q>
        graph.output "k" %k""",
    "products": """
        %x = graph.input "x" : tensor<3x3xf32>
        %a = graph.matmul %x, %x : tensor<3x3xf32>
        %b = graph.reshape %a : tensor<1x3x3xf32>
        %y = graph.matmul %b, %b : tensor<1x3x3xf32>""",
    "scalars": """
        %x = graph.input "x" : tensor<f32>
        %v = graph.input "v" : tensor<3xf32>
        %a = graph.mul %x, %x : tensor<f32>
        %y = graph.mul %a, %v : tensor<3xf32>
        graph.output "a" %a""",
    "softmax of a vector": """
        %x = graph.input "x" : tensor<4xf32>
        %y = graph.softmax %x : tensor<4xf32>""",
    "space to batch": """
        %x = graph.input "x" : tensor<1x2x2x2x!q>
        %y = graph.blocks %x {direction = "space_to_batch", block = [2, 2]} : tensor<4x1x1x2x!q>""",
    "state": """
        %x = graph.input "x" : tensor<1x2x!q>
        %s = graph.state "sum" [5, -9] : tensor<1x2x!q>
        %y = graph.add %x, %s : tensor<1x2x!q>
        graph.update %s, %y""",
}


def graph_text(body):
    head = "!q = !graph.quant<i8, 0.5, 0>\ngraph.model do {"
    return f'{head}{body}\ngraph.output "y" %y\n}}'.encode()


def joined(samples):
    return [np.concatenate([np.atleast_1d(x) for x in port]) for port in zip(*samples, strict=True)]


def assert_batch_equals_separate_runs(model, target, stage, size=3):
    source = build(model, target, target_ir="dfg") if stage == "dfg" else model
    batched = sync.create_runner(build(source, target, batch_size=size))
    program, rng = build(model, target), np.random.default_rng(0)
    singles = [sync.create_runner(program) for _ in range(size)]
    for _ in range(2):
        samples = [random_inputs(single.inputs, rng) for single in singles]
        expected = [single.run(x) for single, x in zip(singles, samples, strict=True)]
        assert_same(batched.run(joined(samples)), joined(expected))
    return batched.estimate()


@pytest.mark.parametrize("stage", ["graph", "dfg"])
@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
class TestEqualsSeparateRuns:
    @pytest.mark.parametrize("name", GRAPHS)
    def test_graph(self, name, target, stage):
        assert_batch_equals_separate_runs(graph_text(GRAPHS[name]), target, stage)

    def test_branching_network(self, target, stage):
        assert_batch_equals_separate_runs(branching_network(), target, stage)

    def test_layers_stay_whole_and_on_the_npu(self, target, stage):
        single = sync.create_runner(build(DIGITS, target)).estimate()
        batched = assert_batch_equals_separate_runs(DIGITS, target, stage)
        assert (batched.macs, batched.npu_mac_share) == (3 * single.macs, 1)
        assert sum(x.macs > 0 for x in batched.layers) == sum(x.macs > 0 for x in single.layers)

    def test_foreign_operator(self, target, stage):
        model = onnx.parser.parse_model("""
            <ir_version: 8, opset_import: ["": 17]>
            g (float[2, 2] x) => (float y) { y = Det(x) }""")
        estimate = assert_batch_equals_separate_runs(model.SerializeToString(), target, stage)
        assert estimate.foreign_ops


@pytest.mark.parametrize("stage", ["cdfg", "gir", "lir"])
def test_a_later_stage_is_refused(stage):
    with pytest.raises(NpucError, match=f"at the {stage} stage, where its batch size is fixed"):
        compile(build(DIGITS, target_ir=stage), batch_size=2)


@pytest.mark.parametrize("size", [0, -1, 10**9])
def test_an_absurd_size_is_refused(size):
    with pytest.raises(UsageError, match=f"the batch size is {size}; it must be from 1"):
        compile(DIGITS, batch_size=size)


def test_the_command_takes_a_batch_size():
    assert "int8 5x10" in command("npuc", "run", DIGITS, "-b", 5).stdout
