"""The subcommands for research: `compare`, `reduce` and `machine`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..support.errors import UsageError
from ..support.files import require_writable, write_atomically
from ..support.files.suffixes import require_suffix
from ..support.plugins import load_files
from ..support.text import count
from .entry import as_json_text, tell
from .options import (
    AsJson,
    InputShape,
    Load,
    Settings,
    Signature,
    argument,
    flag,
    parse_flags,
    parse_shapes,
    takes_compile_flags,
)


@takes_compile_flags
def compare(
    options: dict[str, Any],
    models: Annotated[list[Path], argument("MODEL...", "Models, or folders.")],
    a: str = flag("-A FLAGS", "Flags for the baseline alone.", ""),
    b: str = flag("-B FLAGS", "Flags for the candidate alone.", ""),
    baseline: list[Path] | None = flag(
        "FILE", "A compiled program that is side A. Give one for each model, in order."
    ),
    as_json: AsJson = False,
    values: bool = flag("", "Run seeded inputs, and compare outputs.", True),
) -> None:
    """Compare two option sets, targets or programs. Exits with 1 if values differ or one fails.

    Compiler flags outside -A and -B apply to both sides.
    """
    from ..reports.comparison import format_comparison
    from ..workflows import compare as workflow

    sides = [_merged(options, parse_flags(flags)) for flags in (a, b)]
    result = workflow.compare(models, sides[0], sides[1], values=values, baselines=baseline or ())
    sys.stdout.write(as_json_text(result) if as_json else format_comparison(result))
    if result.failed:
        raise typer.Exit(1)


def _merged(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A side's repeatable flags add to the common ones, and its others replace them."""
    merged = common | own
    for key in common.keys() & own.keys():
        if key == "insert_after":
            both = common[key].keys() & own[key].keys()
            own = own | {
                key: own[key] | {name: f"{common[key][name]},{own[key][name]}" for name in both}
            }
        if isinstance(own[key], dict):
            merged[key] = common[key] | own[key]
        elif isinstance(own[key], list):
            merged[key] = common[key] + own[key]
    return merged


def reduce(
    model: Annotated[Path, argument("MODEL", "A model, or graph IR.")],
    command: Annotated[
        list[str],
        argument("-- COMMAND...", "The failing command. {} stands for the model."),
    ],
    output: Path = flag("-o --output FILE", "The IR file to write.", Path("reduced.mlir")),
    match: str | None = flag(
        "TEXT", "Count only failures that print this.", show_default="the start of the last line"
    ),
    timeout: float = flag("SECONDS", "A longer run counts as a hang.", 600, min=0.001),
    input_shape: InputShape = None,
    signature: Signature = None,
    load: Load = None,
) -> None:
    """Shrink a model to a few operators while a command still fails on it."""
    from ..workflows import reduce as workflow

    require_suffix(output, ".mlir", ".txt")
    require_writable(output)
    load_files(load or ())
    shapes = parse_shapes(input_shape)
    result = workflow.reduce(
        model,
        _words(command),
        match=match,
        timeout=timeout,
        input_shape=shapes,
        signature=signature,
    )
    write_atomically(output, result.text)
    sizes = f"{result.operators} of {count(result.operators_before, 'operator')}"
    tell(f"wrote {output}: {sizes}, after {count(result.runs, 'run')}")
    tell(f"it fails with: {result.failure}")


def _words(command: list[str]) -> list[str]:
    """A command may also come as one quoted string."""
    try:
        return command if len(command) > 1 or Path(command[0]).exists() else shlex.split(command[0])
    except (ValueError, OSError) as error:
        raise UsageError(f"the command is malformed: {error}") from None


def machine(
    target: Annotated[str | None, argument("TARGET", "By default warboy-2pe.")] = None,
    file: Path | None = flag("--machine FILE", "Start from this machine file."),
    output: Path | None = flag("-o --output FILE", "The YAML file to write."),
    settings: Settings = None,
    load: Load = None,
) -> None:
    """Write a target's machine description, to change and give back with --machine."""
    from ..compiler.options.machine_file import describe_machine
    from ..support.parsing.documents import parse_setting

    require_suffix(output, ".yaml", ".txt")
    require_writable(output)
    load_files(load or ())
    text = describe_machine(target, dict(map(parse_setting, settings or ())), file)
    if output:
        write_atomically(output, text)
    else:
        sys.stdout.write(text)
