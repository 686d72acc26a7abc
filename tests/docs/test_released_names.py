"""Every flag and Python name that a release's manual showed is still there."""

import inspect
import pkgutil

import typer

from helpers.paths import shared
from npuc.tools import main, opt


def released():
    lists = sorted(shared("released").glob("*.txt"))
    return [line for path in lists for line in path.read_text(encoding="utf-8").splitlines()]


def has_flag(line):
    """As in `npuc k8s label-node --dry-run`."""
    tool, *names, flag = line.split()
    command = typer.main.get_command({"npuc": main.build_app(), "npuc-opt": opt.app}[tool])
    for name in names:
        command = command.commands[name]
    return any(flag in (*x.opts, *x.secondary_opts) for x in command.params)


def has_name(line):
    """As in `npuc.runtime.estimate`, or with an argument `npuc.runtime.estimate(model)`."""
    name, _, argument = line.removesuffix(")").partition("(")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return not argument or argument in inspect.signature(found).parameters


def test_released_flags_are_still_there():
    flags = [line for line in released() if " " in line]
    assert flags
    assert [line for line in flags if not has_flag(line)] == []


def test_released_python_names_are_still_there():
    names = [line for line in released() if line.startswith("npuc.")]
    assert names
    assert [line for line in names if not has_name(line)] == []
