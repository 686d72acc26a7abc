import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits/digits_int8.tflite"
FIXTURES = ROOT / "tests/fixtures"
NARROW = FIXTURES / "tuned.mlir"
"""A convolution of an image that is 2 pixels wide."""
PLANTED = ROOT / "tests/helpers/planted.py"
TARGETS = ("warboy-2pe", "warboy", "axon")


def shared(name):
    """A file of the model corpus, which lies beside the project and is not part of it."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def command(tool, *arguments, **options):
    executable = Path(sys.executable).with_name(tool)
    line = [executable, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=900, **options)


@contextmanager
def on_path(folder):
    sys.path.insert(0, str(folder))
    yield
    sys.path.remove(str(folder))
