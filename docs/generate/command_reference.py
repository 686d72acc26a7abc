"""docs/commands.md, from the commands' own help."""

from collections.abc import Iterator
from typing import Any

import typer

from npuc.tools import main, opt
from npuc.tools.options import CompileFlags

INTRODUCTION = """\
# Commands and flags

`make docs` writes this page from the commands' help, which `npuc COMMAND --help` also shows.
[Using the commands](interface.md) gives the rules that they share.
"""
_SHARED = set(CompileFlags.__dataclass_fields__)


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def _row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        usage = parameter.metavar or parameter.name.upper()
    else:
        value = "" if parameter.is_flag else parameter.display_type_rich(ctx=None).strip("<>")
        usage = f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {value}".strip()
    default = parameter.show_default if isinstance(parameter.show_default, str) else None
    if default is None and type(parameter.default) in (int, float, str):
        default = parameter.default
    meaning = " ".join((parameter.help or "").split())
    cells = f"`{usage}`", meaning, "" if default in (None, "") else f"`{default}`"
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(parameters: list[Any]) -> str:
    return "\n".join(["| Flag | Meaning | Default |", "|---|---|---|", *map(_row, parameters), ""])


def _section(name: str, command: Any) -> str:
    text, own = " ".join(command.help.split()), command.params
    if {parameter.name for parameter in own} >= _SHARED:
        text += " It takes the [compiler options](#compiler-options)."
        own = [parameter for parameter in own if parameter.name not in _SHARED]
    return f"## {name}\n\n{text}\n\n{_table(own)}"


def page() -> str:
    tools = {"npuc": main.build_app(), "npuc-opt": opt.app}
    commands = dict(
        pair for name, app in tools.items() for pair in _commands(name, typer.main.get_command(app))
    )
    shared = [x for x in commands["npuc compile"].params if x.name in _SHARED]
    sections = [_section(name, command) for name, command in commands.items()]
    return "\n".join([INTRODUCTION, f"## Compiler options\n\n{_table(shared)}", *sections])
