import json

import onnx
import pytest

from helpers.graphs import ISLANDS, TALL
from helpers.paths import DIGITS, command, shared
from helpers.reference import build
from npuc.compiler.scan import scan
from npuc.reports.scan import format_scan
from npuc.runtime import sync
from npuc.support.errors import NpucError, UsageError
from npuc.tools.options import parse_shapes


def graph_text(body):
    return f"!q = !graph.quant<i8, 0.5, 0>\ngraph.model do {{{body}\n}}".encode()


def column_filter(height, name="tall"):
    return graph_text(f"""
        %x = graph.input "x" : tensor<1x{height + 1}x1x2x!q>
        %w = graph.constant 1 : tensor<3x{height}x1x2x!q>
        %b = graph.constant 0 : tensor<3xi32>
        %y = graph.conv %x, %w, %b {{stride = [2, 1], padding = [1, 0, 0, 0]}}
            : tensor<1x2x1x3x!q> from "{name}"
        graph.output "y" %y""")


def onnx_model(text):
    header = '<ir_version: 8, opset_import: ["": 17]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def test_pass_prints_the_facts_and_exits_with_0():
    result = command("npuc", "scan", DIGITS, "--target-npu", "axon")
    kinds = [line.partition(":")[0] for line in result.stdout.splitlines()]
    assert (result.returncode, result.stderr) == (0, "")
    assert [kind for kind in kinds if kind != "INFO"] == ["PASS"]
    assert "int8 1x8x8x1" in result.stdout
    assert "offload by MACs: 54,528 of 54,528 (100.0%)" in result.stdout


def test_each_layer_has_the_cause_of_its_fallback():
    def causes(model, **options):
        return [layer.cause for layer in scan(model, target_npu="warboy", **options).layers]

    assert causes(ISLANDS) == ["", "rule", "costly_island"]
    assert causes(ISLANDS, threshold_gops_percent=1) == ["", "rule", "minor_island"]
    assert causes(TALL) == ["float_boundary", "", "float_boundary"]
    assert causes(ISLANDS.replace(b"x!q", b"xf32").replace(b"xi32", b"xf32")) == ["float"] * 3


def test_fail_gives_rule_value_and_remedy_and_exits_with_1(tmp_path):
    path = tmp_path / "m.graph"
    path.write_bytes(column_filter(20))
    text = command("npuc", "scan", path, "--target-npu", "axon")
    assert (
        "WARN: |Layer 0: tall (conv): filter height 20 is above Axon's limit of 16; "
        "bring the filter height down to 16|\nFAIL: "
    ) in text.stdout
    assert "(height and width swapped) would pass\n" in text.stdout
    data = command("npuc", "scan", path, "--target-npu", "axon", "--json")
    assert (text.returncode, data.returncode) == (1, 1)
    found = json.loads(data.stdout)
    assert (found["verdict"], found["census"], found["macs"]) == ("FAIL", {"conv": 1}, 240)


@pytest.mark.parametrize(
    ("height", "verdict", "transposed"),
    [(16, "PASS", True), (32, "FAIL", True), (33, "FAIL", False)],
)
def test_transposing_turns_a_column_filter_into_a_row(height, verdict, transposed):
    found = scan(column_filter(height), target_npu="axon")
    assert (found.verdict, found.transposed_passes) == (verdict, transposed)


@pytest.mark.parametrize(("axis", "shape"), [(1, "1x4x3x1"), (2, "1x2x6x1")])
def test_transposing_swaps_the_axis_of_a_concatenation(axis, shape):
    found = scan(
        graph_text(f"""
        %x = graph.input "x" : tensor<1x2x3x1x!q>
        %y = graph.concat %x, %x {{axis = {axis}}} : tensor<{shape}x!q>
        graph.output "y" %y""")
    )
    assert (found.verdict == "PASS", found.transposed_passes) == (axis == 1, axis == 2)


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
@pytest.mark.parametrize("name", ["kws_int8", "ic_resnet8_int8", "vww_int8", "ad_int8", "sww_int8"])
def test_mlperf_tiny_passes(name, target):
    found = scan(shared(f"models/{name}.tflite"), target_npu=target)
    assert (found.verdict, found.warnings, found.npu_mac_share) == ("PASS", [], 1)


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_the_figures_are_those_of_the_compiled_program(target):
    model = shared("models/mobilenet_v2_int8.tflite")
    found, estimate = (
        scan(model, target_npu=target),
        sync.create_runner(build(model, target, skip_pass=["graph-legalize"])).estimate(),
    )
    assert (found.macs, found.npu_mac_share) == (estimate.macs, estimate.npu_mac_share)
    assert {(x.name, x.reason) for x in found.layers if x.reason and x.operator != "reshape"} == {
        (x.name, x.reason) for x in estimate.layers if x.reason and x.operator != "reshape"
    }
    assert found.layers[found.largest_layers[0]].macs == max(x.macs for x in estimate.layers)


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_conversions_at_the_ends_do_not_fail_a_model(target):
    model = graph_text("""
        %x = graph.input "x" : tensor<2x3xf32>
        %a = graph.quantize %x : tensor<2x3x!q>
        %b = graph.add %a, %a : tensor<2x3x!q>
        %c = graph.dequantize %b : tensor<2x3xf32>
        %y = graph.cast %c : tensor<2x3xi32>
        graph.output "y" %y""")
    found = scan(model, target_npu=target)
    assert [layer.status for layer in found.layers] == ["host", "npu", "host", "host"]
    assert (found.verdict, found.npu_operator_share) == ("PASS", 0.25)


def test_a_streaming_model_fails_on_axon_only_for_its_tall_filter():
    found = scan(shared("models/wakeword_stream_int8.tflite"), target_npu="axon")
    rejected = [layer.reason for layer in found.layers if layer.status == "rejected"]
    assert rejected == ["filter height 23 is above Axon's limit of 16"]
    assert (found.problems, found.transposed_passes) == ([], True)


@pytest.mark.parametrize(("target", "verdict"), [("warboy", "FAIL"), ("axon", "PASS")])
def test_only_axon_lists_lstm(target, verdict):
    assert scan(shared("models/mnist_lstm_int8.tflite"), target_npu=target).verdict == verdict


def test_a_foreign_operator_is_listed_and_fails():
    found = scan(onnx_model("g (float[2, 2] x) => (float y) { y = Det(x) }"))
    assert (found.verdict, found.custom_operators) == ("FAIL", {"Det": 1})
    assert "custom (foreign) operators: Det (1)" in format_scan(found)


def test_a_model_too_large_for_the_memory_fails():
    model = graph_text("""
        %x = graph.input "x" : tensor<1x1000x1000x1x!q>
        %y = graph.add %x, %x : tensor<1x1000x1000x1x!q>
        graph.output "y" %y""")
    text = format_scan(scan(model, target_npu="axon"))
    assert "of interlayer, and Axon has 524,288; try --memory-limit 524288" in text
    assert "\nFAIL: " in text and "it would not fit the chip" in text


def test_weights_and_commands_must_fit_together_to_the_byte():
    figures = sync.create_runner(build(DIGITS, "axon")).estimate()
    needed = figures.memories["nvm"].resident_bytes + figures.command_bytes
    line = "npuc", "scan", DIGITS, "--target-npu", "axon", "--json", "--set"
    result = command(*line, f"memories.nvm.size={needed - 1}")
    found = json.loads(result.stdout)
    assert (result.returncode, found["verdict"], found["transposed_passes"]) == (1, "FAIL", False)
    assert f"needs {needed:,} bytes of nvm" in found["problems"][0]["reason"]
    assert scan(DIGITS, target_npu="axon", machine={"memories.nvm.size": needed}).verdict == "PASS"


def test_a_model_that_export_would_mend_is_told_that_it_would_still_not_fit():
    model = graph_text("""
        %x = graph.input "x" : tensor<1x512x512x1x!q>
        %y = graph.concat %x, %x, %x {axis = 3} : tensor<1x512x512x3x!q>
        graph.output "y" %y""")
    found = scan(model, target_npu="axon")
    assert (found.layers[0].status, found.rejected_after_export) == ("rejected", 0)
    assert "bytes of interlayer" in found.problems[0].reason


def test_the_way_out_of_too_little_working_memory_passes():
    options = {"target_npu": "axon", "machine": {"memories.interlayer.size": 8000}}
    model = graph_text("""
        %x = graph.input "x" : tensor<1x64x64x1x!q>
        %a = graph.concat %x, %x {axis = 3} : tensor<1x64x64x2x!q>
        %y = graph.max_pool %a {size = [4, 4], stride = [4, 4]} : tensor<1x16x16x2x!q>
        graph.output "y" %y""")
    assert "--memory-limit 8000" in scan(model, **options).problems[0].remedy
    assert scan(model, memory_limit=8000, **options).verdict == "PASS"


def test_a_model_that_does_not_compile_never_passes():
    found = scan(DIGITS, machine={"memories.dram.size": 64})
    assert found.verdict == "FAIL"
    assert "does not compile" in found.problems[0].reason


def test_a_layer_name_cannot_forge_a_line():
    found = scan(column_filter(20, r"[red]a\nPASS: \1B[2J"), target_npu="axon")
    text = format_scan(found)
    assert r"[red]a\nPASS: \x1b[2J" in text
    assert "\nPASS" not in text


def test_a_later_stage_is_refused():
    with pytest.raises(NpucError, match="a scan needs the model or its graph IR"):
        scan(build(DIGITS, target_ir="dfg"))


def test_input_shape_and_batch_size_reach_the_model(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(onnx_model("g (float[1, n] x) => (float[1, n] y) { y = Relu(x) }"))
    result = command("npuc", "scan", path, "--input-shape", "x=1x7", "-b", 2)
    assert "input x: float32 2x7" in result.stdout
    assert "tensor<1x7xf32>" in command("npuc-opt", path, "--input-shape", "x=1,7").stdout


def test_an_input_name_may_hold_anything():
    assert parse_shapes(["a=b/c:0=1x3", "d=2,4"]) == {"a=b/c:0": (1, 3), "d": (2, 4)}


@pytest.mark.parametrize("texts", [["1x3"], ["x="], ["x=1x"], ["x=-1"], ["x=0x2"], ["x=1", "x=1"]])
def test_a_malformed_shape_is_refused(texts):
    with pytest.raises(UsageError, match="--input-shape"):
        parse_shapes(texts)
