"""A reader for a new format of models."""

import io

import numpy as np
import pytest

from helpers.paths import DIGITS, command
from npuc import compiler, plugins
from npuc.dialects import graph
from npuc.dialects.tensors import Tensor
from npuc.plugins import Frontend, NpucError
from npuc.runtime import sync
from npuc.support.errors import NpucWarning
from npuc.support.plugins import Scope, load_plugin

# The magic starts with a byte that an ONNX file can start with too.
READER = """
import io
import numpy as np
from npuc import plugins
from npuc.dialects import graph
from npuc.dialects.tensors import Tensor

def read(file):
    offsets = np.load(io.BytesIO(file.data[4:]))
    builder = graph.GraphBuilder(layer="shift")
    x = builder.input("x", Tensor(offsets.shape, "float32"))
    builder.output("y", builder.add(graph.AddOp, x, builder.constant(offsets)))
    return builder.module()

BIAS = plugins.Frontend(recognises=lambda file: file.data.startswith(b"BIAS"), read=read)
plugins.add_frontend("bias", BIAS)
"""
OFFSETS = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def own_plugins():
    with Scope():
        yield


@pytest.fixture
def files(tmp_path):
    np.save(stream := io.BytesIO(), OFFSETS)
    (model := tmp_path / "model.bias").write_bytes(b"BIAS" + stream.getvalue())
    (reader := tmp_path / "reader.py").write_text(READER)
    return model, reader


def test_a_new_format_compiles_and_runs(files, tmp_path):
    model, reader = files
    enf = tmp_path / "model.enf"
    assert command("npuc", "compile", model, "-o", enf, "--load", reader).returncode == 0
    with sync.create_runner(enf) as runner:
        np.testing.assert_array_equal(runner.run([OFFSETS])[0], 2 * OFFSETS)


def test_options_that_a_frontend_does_not_take_are_refused(files):
    model, reader = files
    plugins.load(reader)
    with pytest.raises(NpucError, match="BIAS has fixed shapes"):
        compiler.load(model, input_shape={"x": (1, 3)})
    with pytest.raises(NpucError, match="--signature needs"):
        compiler.load(model, signature="main")


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda file: {}["weights"], "it crashed: KeyError: 'weights'"),
        (lambda file: None, "`read` must return a module, not NoneType"),
        (lambda file: compiler.Module([]), "a module must hold exactly one"),
    ],
)
def test_a_wrong_frontend_is_named(read, message):
    plugins.add_frontend("mine", Frontend(recognises=lambda file: True, read=read))
    with pytest.raises(NpucError, match=f"the frontend 'mine': {message}"):
        compiler.load(b"something")
    assert "graph.conv" in str(compiler.load(DIGITS))


def test_a_frontend_is_held_to_the_given_shapes_and_to_an_output():
    def read(file):
        builder = graph.GraphBuilder()
        x = builder.input("x", Tensor((1, 3), "float32"))
        if file.data != b"silent":
            builder.output("y", x)
        return builder.module()

    frontend = Frontend(recognises=lambda file: True, read=read, takes_shapes=True)
    plugins.add_frontend("mine", frontend)
    assert compiler.load(b"model", input_shape={"x": (1, 3)})
    with pytest.raises(NpucError, match="'mine': input 'x' is 1x3, so cannot be 2x3"):
        compiler.load(b"model", input_shape={"x": (2, 3)})
    with pytest.raises(NpucError, match="--input-shape: unknown input 'z'"):
        compiler.load(b"model", input_shape={"z": (1, 3)})
    with pytest.raises(NpucError, match="'mine': the model has no outputs"):
        compiler.load(b"silent")


def test_a_broken_frontend_stops_no_other(files):
    model, reader = files
    plugins.add_frontend("a", Frontend(recognises=lambda file: 1 / 0, read=print))
    plugins.load(reader)
    with pytest.warns(NpucWarning, match="the frontend 'a': it crashed: ZeroDivisionError"):
        assert "graph.add" in str(compiler.load(model))


@pytest.mark.parametrize("name", ["tflite", "onnx", "keras", "ir"])
def test_the_built_in_readers_are_plugins_that_cannot_be_replaced(name):
    frontend = load_plugin("frontend", name)
    assert isinstance(frontend, Frontend)
    with pytest.raises(NpucError, match="already"):
        plugins.add_frontend(name, frontend)
