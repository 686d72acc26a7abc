"""No command writes over a file that it reads, or writes one format under another's suffix."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from helpers.paths import DIGITS, command
from npuc.compiler import compile
from npuc.runtime import NpucError, profiler, sync
from npuc.support.files import read_file, write_atomically
from npuc.support.files.overwrites import protecting_inputs


@pytest.fixture
def folder(tmp_path):
    """The inputs have suffixes of no format, so that only their being read protects them."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4]) for name in "xy")
    weights = numpy_helper.from_array(np.eye(4, dtype=np.float32), "w")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "g", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, tmp_path / "e.onnx", **external)
    (tmp_path / "cal").mkdir()
    for name in ("cal/a.npy", "cal/x.npy"):
        np.save(tmp_path / name, np.ones((1, 4), np.float32))
    (tmp_path / "link").symlink_to("cal/x.npy")
    shutil.copy(DIGITS, tmp_path / "model")
    shutil.copy(DIGITS.with_name("digits_float.tflite"), tmp_path / "quantized.tflite")
    np.save(tmp_path / "image.npy", np.ones((1, 8, 8, 1), np.float32))
    (tmp_path / "machine").write_text("target: axon\n")
    (tmp_path / "config").write_text('{"machine_file": "machine"}')
    (tmp_path / "plugin").write_text("")
    (tmp_path / "times.csv").write_text("model,us\nmodel,10\n")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


QUANTIZE = "npuc quantize e.onnx --calibration-data cal --samples 1 -o q.onnx"
TUNE = "npuc tune --model quantized.tflite --device axon --work-dir ."


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("npuc compile e.onnx -o weights", "weights is an input"),
        ("npuc compile e.onnx -o e.enf --analyze-memory cal/../weights", "weights is an input"),
        ("npuc compile model --config config -o machine", "machine is an input"),
        ("npuc estimate e.onnx --trace weights", "weights is an input"),
        ("npuc bench model -C config -o config", "config is an input"),
        ("npuc sweep e.onnx --vary optimize_level=1 -o weights", "weights is an input"),
        ("npuc calibrate times.csv --target-npu axon -o model", "model is an input"),
        ("npuc calibrate times.csv --machine machine -o machine", "machine is an input"),
        ("npuc machine --load plugin -o plugin", "plugin is an input"),
        ("npuc run e.onnx --input cal/x.npy -o cal/x.npy", "x.npy is an input"),
        (f"{TUNE} --quantize-with image.npy", "quantized.tflite is an input"),
        ("npuc-opt e.onnx -o weights", "weights is an input"),
        (f"{QUANTIZE} --report link", "x.npy is an input"),
        (f"{QUANTIZE} --report cal/x.npy", ".npy stands for NumPy arrays"),
        (f"{QUANTIZE} --report r --save-ranges r", "r is named for two outputs"),
        ("npuc compile model -o e.onnx", ".onnx stands for ONNX, but this output is an ENF"),
        ("npuc compile model -o m.dfg", ".dfg stands for IR text"),
        ("npuc compile model --target-ir dfg -o m.ENF", "is IR text; end its name in .dfg"),
        ("npuc compile model --dot-graph m.jpg", "end its name in .dot"),
        ("npuc estimate model --report r.json", "is HTML"),
        ("npuc machine -o m.json", "is YAML"),
        ("npuc-opt model -o m.tflite", "is IR text"),
    ],
)
def test_the_command_is_refused_before_it_writes(folder, line, message):
    before = contents(folder)
    result = command(*shlex.split(line), cwd=folder)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert message in result.stderr
    assert contents(folder) == before


def test_python_is_protected_too_and_on_a_hit_in_the_cache(folder):
    before = contents(folder)
    for _ in range(2):
        with pytest.raises(NpucError, match="weights is an input"):
            compile(folder / "e.onnx", output=folder / "weights", target_ir="graph")
        compile(folder / "e.onnx", target_ir="graph")
    assert contents(folder) == before


def test_a_profile_does_not_replace_the_model_when_it_ends(folder, monkeypatch):
    before, model = contents(folder), folder / "model"
    with pytest.raises(NpucError, match="model is an input"), profiler.profile(file=model):
        sync.create_runner(model).close()
    with pytest.raises(NpucError, match="stands for ONNX"):
        profiler.profile(file=folder / "e.onnx")
    monkeypatch.setenv("FURIOSA_PROFILER_OUTPUT_PATH", "model")
    script = "from npuc.runtime import sync; sync.create_runner('model').close()"
    for line in (("npuc", "run", "model"), ("python", "-c", script)):
        assert "model is an input" in command(*line, cwd=folder).stderr
    assert contents(folder) == before


def test_a_later_call_may_replace_what_an_earlier_one_read(folder):
    compile(folder / "model", output=folder / "ir", target_ir="graph")
    compile(folder / "ir")
    compile(folder / "model", output=folder / "ir", target_ir="dfg")
    assert b"dfg.model" in (folder / "ir").read_bytes()


def test_only_a_commands_own_file_may_be_read_and_written(tmp_path):
    write_atomically(path := tmp_path / "ledger", "1")
    with protecting_inputs():
        write_atomically(path, read_file(path, own=True) + b"2")
        assert read_file(path) == b"12"
        with pytest.raises(NpucError, match="is an input"):
            write_atomically(path, "3")


def test_standard_output_keeps_what_it_was_to_append_to(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    tool = Path(sys.executable).with_name("npuc")
    with open(log, "a") as stream:
        subprocess.run([tool, "machine", "axon", "-o", "/dev/stdout"], stdout=stream, check=True)
    assert log.read_text().startswith("earlier\n# ")
