"""Flags get the values and the errors that Typer alone would give them."""

import shlex
from pathlib import Path
from typing import Literal

import pytest
import typer

from npuc.tools.entry import new_app


def flags(
    name: str | None = None,
    number: int | None = None,
    bounded: int = typer.Option(1, min=1, max=9),
    share: float = 0.5,
    path: Path | None = None,
    present: Path | None = typer.Option(None, exists=True),  # noqa: B008
    stage: Literal["graph", "lir"] = "lir",
    names: list[str] | None = None,
    paths: list[Path] | None = None,
    switch: bool = False,
):
    return locals()


def outcome(app, line):
    app.command()(flags)
    try:
        return repr(app(args=shlex.split(line), standalone_mode=False))
    except typer.TyperException as error:
        return error.format_message()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--name a --number 007 --path a/../b --stage graph --switch",
        "--name '' --path '' --names ''",
        "--name '\udcff'",
        "--names a --names b --paths . --paths absent",
        *(f"--number {x}" for x in ("0", "-1", "1.0", "1.5", "1_0", "²", "x", "9" * 5000)),
        "--bounded 5 --share 1",
        "--bounded 10",
        "--present absent",
        "--stage LIR",
    ],
    ids=lambda line: ascii(line[:20]),
)
def test_it_agrees_with_typer(line):
    assert outcome(new_app(), line) == outcome(typer.Typer(add_completion=False), line)
