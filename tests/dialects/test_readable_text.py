import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helpers.reference import build
from helpers.tflite_models import branching_network
from npuc.dialects import graph
from npuc.dialects.names import stem
from npuc.dialects.ops import Op
from npuc.dialects.printer import WIDTH, wrap
from npuc.dialects.structure import ops_of
from npuc.dialects.text import parse_module, print_module
from npuc.frontends import read_module
from npuc.support.errors import NpucError

SMALL = """graph.model do {
  %0 = graph.input "x" : tensor<9xi64>
  %1 = graph.constant [1, 2, 3, 4, 5, 6, 7, 8, 9] : tensor<9xi64>
  %2 = graph.concat %0, %1 {axis = 0} : tensor<18xi64>
  %3 = graph.reshape %2 : tensor<2x9xi64>
  %4 = graph.reshape %3 : tensor<9x2xi64>
  graph.output "y" %4
}"""


@pytest.mark.parametrize(
    ("target", "options"),
    [("axon", {"optimize_for": "memory"}), ("warboy", {"machine": {"memories.sram.size": 30_000}})],
)
def test_every_stage_has_short_lines_and_named_values(target, options):
    module = read_module(branching_network())
    for number, op in enumerate(ops_of(module, graph.ComputeOp)):
        op.layer = ";".join(f"model/{x}_{number}/Op" for x in ("batch_normalization", "conv2d") * 4)
    text = print_module(module, weights=True)
    for stage in ("graph", "dfg", "cdfg", "gir", "lir"):
        text = build(text.encode(), target, target_ir=stage, **options).decode()
        assert max(map(len, text.splitlines())) <= WIDTH
        assert "%conv2d_0.w" in text and not re.search(r"%\d", text)
        assert max(map(len, print_module(parse_module(text), flat=True).splitlines())) > 2 * WIDTH


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        ("conv_12", "conv_12"),
        ("/conv1/Conv:0", "conv1"),
        ("sequential/dense_1", "dense_1"),
        ("model/re_lu/Relu;model/conv2d_3/BiasAdd/ReadVariableOp/resource", "conv2d_3"),
        ("MobilenetV2/expanded_conv_9/project/BatchNorm/FusedBatchNorm", "expanded_conv_9_project"),
        ("model/activation_4/Relu;model/add_1/add", "add_1"),
        ("366", "t366"),
        ("x" * 10_000, "x" * 28),
        ("\u5c42", ""),
    ],
    ids=lambda text: text[:20],
)
def test_a_layers_name_is_shortened(layer, name):
    assert stem(layer) == name


NAMES = st.text(max_size=200) | st.text('ab_1./;"\\ \n%@#{-}\u5c42\u2028', max_size=300)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(NAMES, min_size=3, max_size=3))
@example(["a_1", "a", "a_1"])
@example(["a_1_2", "a_1", "a.1"])
@example(["\n{-#\n", "#-}" * 50, '\\"' * 200])
def test_any_layer_names_survive_and_print_the_same_again(layers):
    module = parse_module(SMALL)
    for op, layer in zip(ops_of(module, graph.ComputeOp), layers, strict=True):
        op.layer = layer
    text = print_module(module, weights=True)
    again = parse_module(text)
    assert [op.params for op in ops_of(again, Op)] == [op.params for op in ops_of(module, Op)]
    assert print_module(again, weights=True) == print_module(again.clone(), weights=True) == text
    assert max(map(len, text.split("\n"))) <= WIDTH


def test_a_written_name_is_kept_and_has_priority():
    text = print_module(parse_module(SMALL.replace("%3", "%x")))
    assert "%x.1 = graph.input" in text and "%x = graph.reshape" in text


def test_a_cut_appendix_is_an_error():
    text = print_module(parse_module(SMALL), weights=True)
    for end in range(text.index("{-#") + 1, len(text) - 1):
        with pytest.raises(NpucError, match=r"^line \d+: "):
            parse_module(text[:end])


def test_an_appendix_may_have_comments():
    text = print_module(parse_module(SMALL), weights=True)
    noted = text.replace("{-#\n", "{-#\n  // Weights.\n").replace("#-}", "// End.\n#-}")
    assert print_module(parse_module(noted), weights=True) == text


def test_lines_break_outside_strings_and_in_the_fewest_brackets():
    text, numbers = f'"{"a, (b " * 12}"', list(range(20))
    line = f"  op {text} {{key = {numbers}}} : type"
    assert list(wrap(line)) == [f"  op {text}", f"      {{key = {numbers}}} : type"]
