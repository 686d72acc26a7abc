"""The options that several commands share."""

import re
from typing import Annotated

import typer

from ..support.errors import UsageError

TargetNpu = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="warboy-2pe, warboy, axon or a plugin.", show_default="warboy-2pe"
    ),
]
InputShape = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=1x3x96x96", help="Fix an input's open dimensions. Repeatable."),
]
BatchSize = Annotated[
    int | None,
    typer.Option(
        "-b",
        "--batch-size",
        metavar="N",
        min=1,
        help="Multiply the first dimension of each input and output.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Compile afresh.")]

_SIZES = re.compile(r"[0-9]{1,18}(?:[x,][0-9]{1,18})*")


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    """From each `NAME=1x3x96x96`. The last `=` divides them, as a name may hold anything."""
    shapes: dict[str, tuple[int, ...]] = {}
    for text in texts or []:
        name, equals, sizes = text.rpartition("=")
        sizes = sizes.replace(" ", "").lower()
        if not equals or not _SIZES.fullmatch(sizes):
            raise UsageError(f"--input-shape {text!r} is malformed; write it as NAME=1x3x96x96")
        if name in shapes:
            raise UsageError(f"--input-shape names {name!r} twice")
        shapes[name] = tuple(map(int, re.split("[x,]", sizes)))
        if 0 in shapes[name]:
            raise UsageError(f"--input-shape {text!r} has a size of 0; each must be at least 1")
    return shapes
