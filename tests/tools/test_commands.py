import json

import numpy as np
import pytest

from helpers.paths import DIGITS, ROOT, command
from helpers.reference import build, invoke, litert
from helpers.tflite_models import Model

IMAGE = np.arange(-128, 128, 4, dtype=np.int8).reshape(1, 8, 8, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("commands")
    enf, text = build(DIGITS), build(DIGITS, target_ir="graph")
    files = {
        "m.enf": enf,
        "m.tflite": DIGITS.read_bytes(),
        "empty": b"",
        "cut.enf": enf[:999],
        "cut.tflite": DIGITS.read_bytes()[:4000],
        "cut.graph": text[: text.index(b"blob<") + 10],
        "photo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    }
    for name, content in files.items():
        (path / name).write_bytes(content)
    np.save(path / "x.npy", IMAGE)
    np.save(path / "flat.npy", IMAGE.reshape(-1))
    np.save(path / "float.npy", IMAGE.astype(np.float32))
    np.save(path / "objects.npy", np.array([{}]))
    (path / "cut.npy").write_bytes((path / "x.npy").read_bytes()[:150])
    return path


def test_compile_then_run(folder, tmp_path):
    assert command("npuc", "compile", DIGITS, cwd=tmp_path).stdout == ""
    arguments = "run", "output.enf", "--input", folder / "x.npy", "--output", "y.npz"
    result = command("npuc", *arguments, cwd=tmp_path)
    (expected,) = invoke(litert(DIGITS.read_bytes()), [IMAGE])
    assert f"int8 1x10, largest at {expected.argmax()}" in result.stdout
    assert "cycles" in result.stdout
    with np.load(tmp_path / "y.npz") as saved:
        assert [array.tolist() for array in saved.values()] == [expected.tolist()]


def test_an_outputs_name_cannot_become_a_path(tmp_path):
    m = Model()
    y = m.op("RELU", [m.input((4,), "int8", 1.0)], m.tensor((4,), "int8", 1.0, name="../y"))
    (tmp_path / "m").write_bytes(m.build(y))
    command("npuc", "run", "m", "--output", "y.npz", cwd=tmp_path)
    with np.load(tmp_path / "y.npz") as saved:
        assert list(saved) == ["output_0"]


def test_estimate():
    figures = json.loads(
        command("npuc", "estimate", DIGITS, "--target-npu", "axon", "--json").stdout
    )
    assert figures["latency_us"] == figures["cycles"] / 128
    assert figures["cycles"] - sum(figures["driver_cycles"].values()) == sum(
        layer["cycles"] for layer in figures["layers"]
    )
    assert figures["macs"] == 64 * 16 * (9 + 9 + 16) + 4 * 32 * 144 + 1280
    assert (figures["npu_mac_share"], figures["host_ops"], figures["foreign_ops"]) == (1, 1, 0)
    text = command("npuc", "estimate", DIGITS, "--target-npu", "axon").stdout
    assert f"{figures['cycles']:,} cycles" in text
    assert "Axon leaves softmax to its CPU" in text


def test_disassemble_version_and_verbose(folder, tmp_path):
    assert "mac.conv(" in command("npuc", "disassemble", folder / "m.enf").stdout
    assert command("npuc", "compile", "-V").stdout.startswith("npuc 0.")
    progress = command("npuc", "compile", DIGITS, "-v", "--target-npu", "axon", cwd=tmp_path).stderr
    assert "dfg-tile" in progress
    assert "it runs on the host" in progress


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("npuc compile empty", 1, "empty: the file is empty"),
        ("npuc run empty", 1, "empty: the file is empty"),
        ("npuc compile cut.tflite", 1, "cut.tflite: the TFLite file is truncated"),
        ("npuc compile cut.graph", 1, "cut.graph: line 15: a string is not closed"),
        ("npuc estimate cut.enf", 1, "cut.enf: the ENF file is truncated: it has 999 bytes"),
        ("npuc estimate photo.png", 1, "photo.png: it is not a"),
        ("npuc compile m.enf", 1, "it is a compiled program already"),
        ("npuc compile absent", 1, "absent: cannot read it: No such file"),
        ("npuc compile m.tflite -o absent/m.enf", 1, "its folder does not exist"),
        ("npuc compile m.tflite -o m.tflite", 2, "would be overwritten"),
        ("npuc compile m.tflite --target-npu warbot", 2, "did you mean 'warboy'?"),
        ("npuc compile m.tflite --target-ir exe", 2, "--target-ir"),
        ("npuc compile m.tflite --fast", 2, "No such option"),
        ("npuc run m.enf --target-npu axon", 1, "compiled for warboy-2pe, not axon"),
        ("npuc run m.enf --input flat.npy", 1, "must have shape 1x8x8x1, not 64"),
        ("npuc run m.enf --input float.npy", 1, "must be int8, not float32"),
        ("npuc run m.enf --input cut.npy", 1, "cut.npy: the .npy file is truncated"),
        ("npuc run m.enf --input objects.npy", 1, "holds Python objects"),
        ("npuc-opt m.tflite -p graph-fuze", 2, "did you mean 'graph-fuse'?"),
        ("npuc-opt m.tflite -p graph-fold{growth=1}", 2, "unknown option 'growth'"),
        ("npuc-opt m.tflite -p graph-fold{max-growth=all}", 2, "expected an integer, not 'all'"),
        ("npuc-opt m.tflite -p graph-fold{", 2, "is malformed"),
        ("npuc-opt m.tflite -p dfg-tile", 1, "dfg-tile: it needs dfg-partition to run first"),
    ],
)
def test_bad_input_gets_one_clear_line(folder, line, status, message):
    before = sorted(folder.iterdir())
    result = command(*line.split(), cwd=folder)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr
    assert sorted(folder.iterdir()) == before


def test_a_failed_compile_keeps_the_old_output(folder, tmp_path):
    (tmp_path / "output.enf").write_text("old")
    assert command("npuc", "compile", folder / "cut.tflite", cwd=tmp_path).returncode == 1
    assert (tmp_path / "output.enf").read_text() == "old"


def test_the_demo_reports_litert_s_accuracy_on_every_target():
    example, interpreter = ROOT / "examples/digits", litert(DIGITS.read_bytes())
    scale, zero = interpreter.get_input_details()[0]["quantization"]
    codes = (np.round(np.load(example / "samples_x.npy") / scale) + zero).astype(np.int8)
    guesses = [invoke(interpreter, [x[None]])[0].argmax() for x in codes]
    accuracy = np.mean(guesses == np.load(example / "samples_y.npy"))
    assert accuracy > 0.95
    assert command("python", example / "demo.py").stdout.count(f"{accuracy:.1%}") == 3
    assert sum(f.stat().st_size for f in example.iterdir() if f.is_file()) < 300_000
