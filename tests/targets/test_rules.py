"""What lit/targets cannot show: rules on whole models, warnings, and the values of NPU layers."""

import numpy as np
import pytest

from helpers.paths import shared
from helpers.reference import assert_same, build, random_inputs
from helpers.tflite_models import branching_network
from npuc.compiler import compile
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.manager import run_passes
from npuc.compiler.scan import scan
from npuc.dialects.text import print_module
from npuc.frontends import read_module
from npuc.runtime import sync
from npuc.support.errors import NpucWarning


def graph_text(body):
    return f"!q = !graph.quant<i8, 0.5, 0>\ngraph.model do {{{body}\n}}".encode()


def axon_problems(body):
    found = scan(graph_text(body), target_npu="axon")
    assert found.verdict == ("FAIL" if found.problems else "PASS")
    return [problem.reason for problem in found.problems]


@pytest.mark.parametrize(("inputs", "outputs", "expected"), [
    (1, 20, []),
    (2, 1, ["input count 2 is above Axon's limit of 1"]),
    (1, 21, ["output count 21 is above Axon's limit of 20"]),
])  # fmt: skip
def test_axon_limits_inputs_and_outputs(inputs, outputs, expected):
    lines = [f'%x{n} = graph.input "x{n}" : tensor<4x!q>' for n in range(inputs)]
    lines += [f'graph.output "y{n}" %x0' for n in range(outputs)]
    assert axon_problems("\n".join(lines)) == expected


def test_axon_needs_other_inputs_quantised_first():
    head = '%x = graph.input "x" : tensor<4x!graph.quant<ui8, 0.5, 128>>\n'
    assert not axon_problems(f'{head}%y = graph.requantize %x : tensor<4x!q> graph.output "y" %y')
    assert "it is uint8" in axon_problems(f'{head}graph.output "y" %x')[0]


def test_axon_needs_float_variables_wrapped():
    wrapped = """
        %x = graph.input "x" : tensor<4x!q>
        %s = graph.state "s" 0.0 : tensor<4xf32>
        %old = graph.quantize %s : tensor<4x!q>
        %y = graph.add %x, %old : tensor<4x!q>
        %new = graph.dequantize %y : tensor<4xf32>
        graph.update %s, %new
        graph.output "y" %y
    """
    assert not axon_problems(wrapped)
    plain = axon_problems(f'{wrapped}graph.output "s" %s')
    assert plain == ["Axon keeps variables in int8, and 's' is plain float32"]


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_a_float_model_warns_once(target):
    """This one is too large for Axon as well."""
    model = graph_text("""
        %x = graph.input "x" : tensor<1x300x300x2xf32>
        %w = graph.constant 1.0 : tensor<2x1x1x2xf32>
        %b = graph.constant 0.0 : tensor<2xf32>
        %c = graph.conv %x, %w, %b : tensor<1x300x300x2xf32>
        %y = graph.transpose %c {permutation = [0, 3, 1, 2]} : tensor<1x2x300x300xf32>
        graph.output "y" %y""")
    with pytest.warns(NpucWarning, match="the model is float.*must be quantised") as caught:
        program = compile(model, target_npu=target)
    assert len(caught) == 1
    layers = sync.create_runner(program).estimate().layers
    assert {layer.device for layer in layers if layer.operator in ("conv", "transpose")} == {"host"}


def test_a_float_tail_gives_no_warning():
    """Any warning is an error in this suite."""
    estimate = sync.create_runner(shared("models/kws_qdq.onnx")).estimate()
    assert "it is float, and must be quantised" in [layer.reason for layer in estimate.layers]
    assert estimate.npu_mac_share == 1


@pytest.mark.parametrize("name", ["hello_world_int8", "ad_int8"])
def test_a_small_model_stays_on_the_npu(name):
    assert sync.create_runner(shared(f"models/{name}.tflite")).estimate().host_ops == 0


@pytest.mark.parametrize(
    "name",
    [
        "ssd_mobilenet_v3_int8.tflite",
        "yolo_fastest_int8.tflite",
        "ic_resnet8_qdq.onnx",
        "shufflenet_v2_qop.onnx",
    ],
)
def test_warboy_takes_nearly_all_macs(name):
    assert scan(shared(f"models/{name}")).npu_mac_share >= 0.95


def test_moving_an_island_to_the_host_saves_cycles():
    model = graph_text("""
        %x = graph.input "x" : tensor<4x!q>
        %a = graph.mul %x, %x : tensor<4x!q>
        %b = graph.binary %a, %x {function = "max"} : tensor<4x!q>
        %y = graph.add %b, %b : tensor<4x!q>
        graph.output "y" %y""")
    kept = read_module(model)
    run_passes(kept, parse_passes("dfg-partition{keep-islands}"))
    judged, unjudged = (
        sync.create_runner(source).estimate() for source in (model, print_module(kept).encode())
    )
    assert (judged.host_ops, unjudged.host_ops) == (2, 1)
    assert judged.cycles < unjudged.cycles


LAYERS = {
    "conv_transpose": "%x, %w, %b {size = [33, 33], stride = [2, 2]} : tensor<1x33x33x8x!q>",
    "matmul": "%x, %m : tensor<1x16x16x4x!q>",
    "binary": '%x, %x {function = "prelu", arithmetic = "real"} : tensor<1x16x16x8x!q>',
    "reduce": '%x {function = "l2", axes = [3], arithmetic = "real"} : tensor<1x16x16x1x!q>',
    "normalize": '%x {norm = "l2", axes = [3], arithmetic = "real"} : tensor<1x16x16x8x!q>',
    "softmax": '%x {arithmetic = "real"} : tensor<1x16x16x8x!q>',
    "resize_linear": '%x {arithmetic = "real"} : tensor<1x31x20x8x!q>',
    "resize_nearest": "%x : tensor<1x31x20x8x!q>",
    "blocks": '%x {direction = "depth_to_space", block = [2, 2]} : tensor<1x32x32x2x!q>',
    "broadcast": "%x : tensor<2x16x16x8x!q>",
}


@pytest.mark.parametrize("name", LAYERS)
def test_warboy_in_tiles_equals_axons_cpu(name):
    model = graph_text(f"""
        %x = graph.input "x" : tensor<1x16x16x8x!q>
        %m = graph.input "m" : tensor<8x4x!graph.quant<i8, 0.002, 0>>
        %w = graph.constant 1 : tensor<8x3x3x8x!graph.quant<i8, 0.1, 0>>
        %b = graph.constant 3 : tensor<8xi32>
        %y = graph.{name} {LAYERS[name]}
        graph.output "y" %y""")
    npu = sync.create_runner(build(model, machine={"memories.sram.size": 2048}))
    host = sync.create_runner(build(model, "axon"))
    assert (npu.estimate().host_ops, host.estimate().host_ops) == (0, 1)
    inputs = random_inputs(npu.inputs, np.random.default_rng(0))
    assert_same(npu.run(inputs), host.run(inputs))


def test_a_model_of_which_no_mac_is_offloaded_says_why():
    with pytest.warns(NpucWarning, match="none of its MACs .* Axon computes in int8, not uint8"):
        compile(branching_network("uint8"), target_npu="axon", fe_args="legalize=0")


def test_warboy_takes_a_split_along_any_axis_and_tflites_unit_length():
    part = "graph.slice %x {{start = [0, 0, {}, 0], step = [1, 1, 1, 1]}} : tensor<1x4x2x8x!q>"
    head = f'%x = graph.input "x" : tensor<1x4x4x8x!q>\n%a = {part.format(0)} graph.output "a" %a\n'
    rest = f"""%b = {part.format(2)}
        %y = graph.normalize %b {{norm = "l2", axes = [3]}} : tensor<1x4x2x8x!graph.quant<i8, 0.0078125, 0>>
        graph.output "y" %y"""  # noqa: E501
    assert [scan(graph_text(text)).verdict for text in (head, head + rest)] == ["FAIL", "PASS"]


def test_a_sequence_has_axons_layout_of_an_image_of_one_row():
    found = scan(
        graph_text("""
        %x = graph.input "x" : tensor<1x1x50x8x!q>
        %a = graph.mul %x, %x : tensor<1x1x50x8x!q>
        %b = graph.reshape %a : tensor<1x50x8x!q>
        %y = graph.concat %b, %b {axis = 1} : tensor<1x100x8x!q>
        graph.output "y" %y"""),
        target_npu="axon",
    )
    assert found.npu_operators == found.operators == 3
