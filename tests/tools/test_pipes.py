"""Each command that takes a model takes it from a pipe, which can be read only once."""

import subprocess

import pytest

from helpers.paths import DIGITS, command
from npuc.workflows.export import export

FLOAT, SAMPLES = (DIGITS.with_name(name) for name in ("digits_float.tflite", "samples_x.npy"))


def piped(source):
    return subprocess.Popen(["cat", source], stdout=subprocess.PIPE)


@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("export /dev/stdin -o out.onnx", DIGITS),
        ("compare /dev/stdin -B -O1", DIGITS),
        ("sweep /dev/stdin --vary optimize_level=0,1 -j 1", DIGITS),
        (f"quantize {FLOAT} --calibration-data /dev/stdin --samples 4 -o out.onnx", SAMPLES),
    ],
)
def test_standard_input_serves_as_a_file(line, source, tmp_path):
    with piped(source) as cat:
        result = command("npuc", *line.split(), stdin=cat.stdout, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_export_reads_a_pipe_in_python_too():
    with piped(DIGITS) as cat:
        exported = export(f"/dev/fd/{cat.stdout.fileno()}", "tflite")
    assert exported.model == export(DIGITS, "tflite").model
