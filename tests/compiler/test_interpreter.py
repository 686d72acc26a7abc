"""The interpreter at every stage, and the value check that rests on it."""

import re

import numpy as np
import pytest

from helpers.paths import DIGITS, PLANTED, command, shared
from helpers.reference import assert_same, build, invoke, litert
from helpers.tflite_models import Model, branching_network
from npuc.compiler.pipelines.interpreter import interpret, signature_of
from npuc.frontends import read_module
from npuc.simulator.inputs import difference, random_inputs

STAGES = ["graph", "dfg", "cdfg", "gir", "lir"]


def assert_every_stage_equals_litert(model, target, **options):
    for stage in STAGES:
        module = read_module(build(model, target, target_ir=stage, **options))
        samples = [random_inputs(signature_of(module), seed) for seed in range(3)]
        reference = litert(model)
        for inputs, trace in zip(samples, interpret(module, samples), strict=True):
            assert_same(list(trace.outputs.values()), invoke(reference, inputs))


def test_every_stage_with_tiles_and_with_axons_layout():
    assert_every_stage_equals_litert(branching_network(), "axon")
    assert_every_stage_equals_litert(
        branching_network(), "warboy-2pe", machine={"memories.sram.size": 20_000}
    )


@pytest.mark.parametrize("name", ["wakeword_stream_int8", "mnist_lstm_int8"])
def test_state_lasts_from_sample_to_sample(name):
    assert_every_stage_equals_litert(shared(f"models/{name}.tflite").read_bytes(), "axon")


@pytest.mark.parametrize(
    "name", ["kws_qdq.onnx", "yunet_float.onnx", "rnnoise_int8.tflite", "movenet_int8.tflite"]
)
def test_npucs_own_passes_keep_their_word_on_real_models(name):
    model = shared(f"models/{name}")
    options = {"batch_size": 2, "optimize_level": 1 if "movenet" in name else 2}  # For speed.
    assert build(model, "axon", check_values=True, **options) == build(model, "axon", **options)


def check(model, edit, *flags, **options):
    arguments = "--load", PLANTED, "--check-values", "--insert-after", edit, "-o", "/dev/null"
    return command("npuc", "compile", model, *arguments, *flags, **options)


@pytest.mark.parametrize(
    ("edit", "layer"),
    [
        ("graph-fuse=wrong-graph", "digits/depthwise"),
        ("dfg-schedule=wrong-dfg", "digits/residual"),
        ("dfg-lower=wrong-lir", "digits/residual"),
        ("dfg-lower=drop-layer", "digits/residual"),
        ("dfg-lower=wrong-engine", None),
        ("dfg-tile=wrong-engine", None),
        ("lir-insert-waits=wrong-lir", None),
    ],
)
def test_a_wrong_rewrite_is_blamed_with_its_first_layer(edit, layer):
    earlier, culprit = edit.split("=")
    result = check(DIGITS, edit)
    *progress, error = result.stderr.splitlines()
    assert (result.returncode, progress[-1]) == (1, f"{earlier}: same values")
    assert f": {culprit} " in error
    assert layer is None or re.search(f"changed values, first in layer '[^']*{layer}", error)


@pytest.mark.parametrize(
    ("name", "element", "operation", "message"),
    [
        ("wrong-scale", "!graph.quant<i8, 0.5, 0>", "", "'x' has scale 0.25 and zero point 0, not"),
        ("no-clamp", "f32", 'graph.binary %x, %y {function = "max", clamp = [0, 6]}', "differs"),
        ("swap-graph", "i32", "graph.sub %x, %y", "differs"),
    ],
    ids=["coding", "far reals", "integers"],
)
def test_changes_that_mild_inputs_would_miss(name, element, operation, message, tmp_path):
    tensor = f"tensor<64x{element}>"
    result = (
        f'%z = {operation} : {tensor}\ngraph.output "z" %z' if operation else 'graph.output "z" %y'
    )
    inputs = "".join(f'%{port} = graph.input "{port}" : {tensor}\n' for port in "xy")
    (tmp_path / "m").write_text(f"graph.model do {{\n{inputs}{result}\n}}")
    edit = f"graph-pipeline={name}"
    assert message in check(tmp_path / "m", edit).stderr.splitlines()[-1]
    compared = command(
        "npuc", "compare", tmp_path / "m", "--load", PLANTED, "-B", f"--insert-after {edit}"
    )
    assert (compared.returncode, message in compared.stdout) == (1, True)


def test_integers_that_are_indices_are_kept_in_range():
    table = "%t = graph.constant [1, 2, 3] : tensor<3xi8>"
    lookup = (
        '%i = graph.input "i" : tensor<8xi32>\n%y = graph.gather %t, %i {axis = 0} : tensor<8xi8>'
    )
    text = f'graph.model do {{\n{table}\n{lookup}\ngraph.output "y" %y\n}}'.encode()
    assert build(text, check_values=True) == build(text)


def test_tiles_that_do_not_fit_are_blamed():
    small = "--set", "memories.sram.size=2048"
    error = check(DIGITS, "dfg-tile=untile", *small).stderr.splitlines()[-1]
    assert re.search("untile left invalid IR: .* bytes are live in sram, which has 2,048", error)


def test_a_missing_wait_is_blamed():
    error = check(DIGITS, "lir-insert-waits=drop-waits").stderr.splitlines()[-1]
    assert re.search("drop-waits left invalid IR: .* with no wait for", error)


def test_a_pass_that_declares_it_may_change_values():
    result = check(DIGITS, "graph-fuse=may-change")
    assert result.returncode == 0
    assert "may-change: changed values, as it declares" in result.stderr
    assert "dfg-partition: same values" in result.stderr


def test_given_inputs_decide_what_the_check_can_see(tmp_path):
    m = Model()
    x, y = m.input((1, 4), "int8", 0.5, 3), m.input((1, 4), "int8", 0.25, 6)
    (tmp_path / "m").write_bytes(m.build(m.op("ADD", [x, y], m.tensor((1, 4), "int8", 1.0), "Add")))
    np.save(tmp_path / "high.npy", np.full((1, 4), 127, np.int8))
    np.save(tmp_path / "wide.npy", np.zeros((1, 5), np.int8))
    line = "npuc-opt", "m", "--load", PLANTED, "--check-values", "-p", "dfg-pipeline,wrong-dfg"
    given = command(*line, "--input", "high.npy", "--input", "high.npy", cwd=tmp_path)
    assert "differs in 4 of 4 values, by up to 3" in given.stderr
    wrong = command(*line, "--input", "high.npy", "--input", "wide.npy", cwd=tmp_path)
    assert "must have shape 1x4, not 1x5" in wrong.stderr


def test_floats_may_differ_in_their_last_bits_and_integers_not_at_all():
    x = np.float32([1, np.nan, np.inf, -1000])
    assert not difference(x + np.float32(0.01), x)
    assert "2 of 4" in difference(x + np.float32(0.5), x)
    assert "1 of 4" in difference(np.nan_to_num(x, nan=0, posinf=np.inf), x)
    assert "1 of 2" in difference(np.int64([2**60, 0]), np.int64([2**60 + 1, 0]))
