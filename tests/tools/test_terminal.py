"""Tables, progress bars, and the libraries that a command may import."""

import os
import pty
import subprocess
import sys

import pytest

from helpers.paths import DIGITS, command
from npuc.reports.tables import table

COUNTING = """
from npuc.support import progress
from npuc.support.errors import NpucError
from npuc.tools.entry import new_app, run_app

progress._SECONDS_APART = -1
app = new_app()

@app.command()
def count():
    for number in progress.counted(range(4), 4, "[red]a[/b]"):
        print(number)
        if number == 2:
            raise NpucError("it broke")

run_app(app, "counter")
"""


def test_a_table_keeps_its_text_whole_and_plain(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    long = "word " * 100 + "end"
    assert table([["[bold]x[/]", "1"], [":smile:\n", "22"], ["漢字", ""], ["漢字", "3"]], 1) == [
        "[bold]x[/]   1",
        ":smile:\\n   22",
        "漢字",
        "漢字         3",
    ]
    assert table([[long, "1"]], 1) == [f"{long}  1"]
    assert table([], 0) == []


def test_progress_in_a_pipe_is_plain_lines():
    done = subprocess.run([sys.executable, "-c", COUNTING], capture_output=True, text=True)
    counts = [f"[red]a[/b]: {number} of 4 samples" for number in (1, 2)]
    assert done.stderr.splitlines() == [*counts, "counter: error: it broke"]


def test_on_a_terminal_an_error_takes_the_bars_place():
    ours, theirs = pty.openpty()
    line, environment = [sys.executable, "-c", COUNTING], os.environ | {"TERM": "xterm"}
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=theirs, env=environment)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert done.stdout == b"0\n1\n2\n"
    assert "━" in shown and "[red]a[/b]: 2 of 4 samples" in shown
    erase_line, show_cursor = "\x1b[2K", "\x1b[?25h"
    assert show_cursor in shown and shown.endswith(f"{erase_line}counter: error: it broke\r\n")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("imports")
    (path / "config.yaml").write_text("optimize_level: 1")
    (path / "machine.yaml").write_text("version: 1\ntarget: axon\nset: {clock_mhz: 64}")
    return path


def test_compiling_and_running_import_no_slow_library(folder):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    files = "--config", "config.yaml", "--machine", "machine.yaml"
    for line in (("compile", DIGITS, *files), ("run", "output.enf")):
        done = command("npuc", *line, cwd=folder, env=environment)
        imported = {x.rpartition("|")[2].strip() for x in done.stderr.splitlines()}
        assert done.returncode == 0 and "numpy" in imported
        assert not imported & {"rich", "scipy", "pydantic", "importlib.metadata"}
        assert "npuc.support.parsing.schema" not in imported


def test_a_plain_compilation_imports_nothing_that_only_checks_or_prints(folder):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = command("npuc", "compile", "--no-cache", DIGITS, cwd=folder, env=environment)
    imported = {x.rpartition("|")[2].strip() for x in done.stderr.splitlines()}
    assert done.returncode == 0 and "npuc.compiler.driver" in imported
    unused = {"simulator.timing", "compiler.pipelines.interpreter", "dialects.printer"}
    assert not imported & {"tflite", "networkx", *(f"npuc.{name}" for name in unused)}
