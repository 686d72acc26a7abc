"""The memory passes' lit files, run in this process so that they see a mutant."""

import re
import shlex

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from helpers.paths import ROOT
from npuc.tools.opt import app

FILES = ("dfg/plan_memory", "lir/allocate", "lir/prefetch")
RUNS = [
    pytest.param(text, *commands, id=f"{name}-{number}")
    for name in FILES
    for text in [(ROOT / f"lit/passes/{name}.mlir").read_text("utf-8")]
    for number, commands in enumerate(re.findall(r"RUN: (.*) \| (.*)", text))
]


@pytest.mark.parametrize(("text", "command", "check"), RUNS)
def test_lit(text, command, check, tmp_path, capsys):
    (path := tmp_path / "input.mlir").write_text(text, "utf-8")

    def words(line):
        return [str(path) if word == "%s" else word for word in shlex.split(line)]

    assert not app(words(command)[1:], standalone_mode=False)
    (output := tmp_path / "output.mlir").write_text(capsys.readouterr().out, "utf-8")
    matcher = Matcher.from_opts(parse_argv_options([*words(check), "--input-file", str(output)]))
    assert matcher.run() == 0
