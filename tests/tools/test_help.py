"""Every command's help is in words, with no Python types."""

import re

import pytest
from typer.core import TyperOption
from typer.main import get_command
from typer.testing import CliRunner

from npuc.tools import main, opt


def commands(app, command, *words):
    yield pytest.param(app, command, words, id=" ".join(words) or command.name or "npuc")
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(app, inner, *words, name)


ALL = [x for app in (main.build_app(), opt.app) for x in commands(app, get_command(app))]


def test_every_command_is_covered():
    assert {"compile", "k8s label-node", "opt"} <= {x.id for x in ALL}


@pytest.mark.parametrize(("app", "command", "words"), ALL)
def test_help_reads_plainly(app, command, words, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = CliRunner().invoke(app, [*words, "--help"])
    assert result.exit_code == 0 and "Usage" in result.output
    assert "…" not in result.output, "a word is cut off"
    assert not re.findall(r"<[\w|]+|x[<>]=|<=x|None|\b(?:BOOLEAN|INTEGER|FLOAT)\b", result.output)
    for parameter in command.params:
        assert parameter.help and parameter.help.endswith("."), parameter.name
        is_switch = isinstance(parameter, TyperOption) and parameter.is_flag
        assert parameter.metavar or is_switch or parameter.type_descriptor.is_choice, parameter.name
