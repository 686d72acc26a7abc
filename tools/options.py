"""The options that several commands share."""

import inspect
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..support.errors import UsageError
from ..support.parsing.documents import parse_setting
from ..support.parsing.quantities import parse_size
from ..support.plugins import load_files
from .entry import new_app


def flag(usage: str, help_text: str, default: Any = None, **settings: Any) -> Any:
    """An option. `usage` is as in `-o --output FILE`; with no names, the parameter's is used.

    Inside `Annotated`, `default` must be `...`.
    """
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in names), None)
    return typer.Option(default, *names, metavar=metavar, help=help_text, **settings)


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text)


_compiling = partial(flag, rich_help_panel="Compiling")
_research = partial(flag, rich_help_panel="Changing the compiler")

InputShape = Annotated[
    list[str] | None, _compiling("NAME=1x3x96x96", "Fix an input's open sizes. Repeatable.", ...)
]
Signature = Annotated[str | None, _compiling("NAME", "Which TFLite signature to take.", ...)]
Load = Annotated[list[Path] | None, _research("FILE.py", "Run a plugin first. Repeatable.", ...)]
Settings = Annotated[
    list[str] | None, _compiling("--set PATH=VALUE", "Change a machine's value. Repeatable.", ...)
]
Program = Annotated[Path, argument("PROGRAM", "A program, or a model or IR to compile first.")]
Generic = Annotated[
    bool, flag("--print-op-generic", "Print IR in the generic syntax that mlir-opt reads.", ...)
]
AsJson = Annotated[bool, flag("--json", "Print every figure as JSON.", ...)]


@dataclass(frozen=True)
class CompileFlags:
    target_npu: str | None = _compiling(
        "NAME",
        "warboy-2pe (the default), warboy, axon, ethos-u55-128 or -256, generic, or a plugin.",
    )
    optimize_level: int | None = _compiling(
        "-O --optimize-level 0..3", "The level. 1 schedules as the vendors do; the default is 2."
    )
    optimize_for: Literal["latency", "memory", "energy"] | None = _compiling(
        "", "latency (the default), less memory for more cycles, or less energy."
    )
    memory_limit: str | None = _compiling("BYTES", "Fit the program in this working memory.")
    config: Path | None = _compiling("FILE", "A JSON file of options. Flags override it.")
    input_shape: InputShape = None
    signature: Signature = None
    batch_size: int | None = _compiling(
        "-b --batch-size --batch N", "Multiply the first dimension of each input and output."
    )
    machine: Path | None = _compiling("FILE", "A machine file, as `npuc machine` writes one.")
    settings: Settings = None
    allow_inexact: bool = _compiling("--allow-inexact", "Allow rewrites that change values.", False)
    no_cache: bool = _compiling("--no-cache", "Do not use the cache.", False)
    load: Load = None
    allocator: str | None = _research("NAME", "Place working buffers with this plugin.")
    insert_after: list[str] | None = _research("PASS=PIPELINE", "Run more passes after one.")
    replace_pass: list[str] | None = _research("PASS=PIPELINE", "Run other passes in place of one.")
    skip_pass: list[str] | None = _research("PASS", "Leave a pass out.")
    passes: str | None = _research("-p --passes PIPELINE", "Run only this pipeline.")
    check_values: bool = _research("--check-values", "Stop if a pass changes values.", False)
    check_samples: int | None = _research("N", "Check values on N seeded inputs.")

    def options(self) -> dict[str, Any]:
        """The given flags as options of `compile`, with the plugin files under `load`."""
        options, limit = dict(vars(self)), self.memory_limit
        options |= {
            "memory_limit": None if limit is None else parse_size("--memory-limit", limit),
            "input_shape": parse_shapes(self.input_shape),
            "machine_file": self.machine and str(self.machine),
            "machine": dict(map(parse_setting, options.pop("settings") or ())),
            "insert_after": _by_pass("--insert-after", self.insert_after),
            "replace_pass": _by_pass("--replace-pass", self.replace_pass),
        }
        return {key: value for key, value in options.items() if value or type(value) in (int, str)}


def takes_compile_flags(command: Callable[..., Any], load: bool = True) -> Callable[..., Any]:
    """Give a command the fields of `CompileFlags` as flags, which fill its parameter `options`."""
    flags = inspect.signature(CompileFlags).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]

    @wraps(command)
    def with_flags(**arguments: Any) -> Any:
        given = CompileFlags(**{name: arguments.pop(name) for name in flags})
        options = given.options()
        load_files(options.pop("load", ()) if load else ())
        if load and "config" in options:  # After the plugins, whose options it may set.
            from ..compiler.options import with_config

            options = with_config(options)
        return command(options=options, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *flags.values())]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def given_flags(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def parse_flags(text: str) -> dict[str, Any]:
    """Parse flags in one string into options of `compile`. No plugin is loaded."""
    parser = new_app()

    def give(options: dict[str, Any]) -> dict[str, Any]:
        return options

    parser.command(add_help_option=False)(takes_compile_flags(give, load=False))
    try:
        return parser(args=shlex.split(text), standalone_mode=False)
    except (ValueError, typer.TyperException) as error:
        raise UsageError(f"in the flags {text!r}: {error}") from None


def _by_pass(flag: str, texts: list[str] | None) -> dict[str, str]:
    edits: dict[str, str] = {}
    for text in texts or []:
        name, _, pipeline = (part.strip() for part in text.partition("="))
        if not pipeline or "{" in name:
            raise UsageError(f"{flag} {text!r} is malformed; write it as graph-fuse=my-pass")
        edits[name] = f"{edits[name]},{pipeline}" if name in edits else pipeline
    return edits


_SIZES = re.compile(r"[0-9]{1,18}(?:[x,][0-9]{1,18})*")


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    """Parse each `NAME=1x3x96x96`. It splits at the last `=`, as a name may contain one."""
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
