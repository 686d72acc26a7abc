"""The options that several commands share."""

import inspect
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..support.errors import UsageError
from ..support.parsing.quantities import parse_size
from ..support.plugins import load_files
from .entry import new_app

_COMPILING, _RESEARCH = "Compiling", "Changing the compiler"


def flag(metavar: str | None, help_text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, **more)


def _option(help_text: str, metavar: str | None, *names: str, panel: str = _COMPILING) -> Any:
    return flag(metavar, help_text, *names, rich_help_panel=panel)


InputShape = Annotated[
    list[str] | None, _option("Fix an input's open dimensions. Repeatable.", "NAME=1x3x96x96")
]
Signature = Annotated[str | None, _option("Which of a TFLite model's signatures to take.", "NAME")]
Load = Annotated[
    list[Path] | None, _option("Run a plugin file first. Repeatable.", "FILE.py", panel=_RESEARCH)
]
Settings = Annotated[
    list[str] | None, _option("Change one value of the machine. Repeatable.", "PATH=VALUE", "--set")
]
Program = Annotated[
    Path, typer.Argument(metavar="PROGRAM", help="An ENF file, or a model or IR to compile first.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")]


@dataclass(frozen=True)
class CompileFlags:
    target_npu: Annotated[
        str | None, _option("The NPU: warboy-2pe (the default), warboy, axon or a plugin.", "NAME")
    ] = None
    optimize_level: Annotated[
        int | None,
        _option(
            "The level. 1 schedules as the vendors do; the default is 2.",
            "0..3",
            "-O",
            "--optimize-level",
        ),
    ] = None
    optimize_for: Annotated[
        Literal["latency", "memory"] | None,
        _option("latency (the default), or memory at up to 1.25 times the cycles.", None),
    ] = None
    memory_limit: Annotated[
        str | None, _option("Find the fastest program within this working memory.", "BYTES")
    ] = None
    config: Annotated[
        Path | None, _option("A JSON file of options. Flags override it.", "FILE")
    ] = None
    input_shape: InputShape = None
    signature: Signature = None
    batch_size: Annotated[
        int | None,
        _option(
            "Multiply the first dimension of each input and output.",
            "N",
            "-b",
            "--batch-size",
            "--batch",
        ),
    ] = None
    machine: Annotated[
        Path | None, _option("A machine description, as `npuc machine` writes one.", "FILE")
    ] = None
    settings: Settings = None
    allow_inexact: Annotated[
        bool, _option("Also legalise by rewrites that change values.", None, "--allow-inexact")
    ] = False
    no_cache: Annotated[bool, _option("Do not use the cache.", None, "--no-cache")] = False
    load: Load = None
    allocator: Annotated[
        str | None, _option("Place working buffers with this plugin.", "NAME", panel=_RESEARCH)
    ] = None
    insert_after: Annotated[
        list[str] | None, _option("Run more passes after one.", "PASS=PIPELINE", panel=_RESEARCH)
    ] = None
    replace_pass: Annotated[
        list[str] | None,
        _option("Run other passes in place of one.", "PASS=PIPELINE", panel=_RESEARCH),
    ] = None
    skip_pass: Annotated[
        list[str] | None, _option("Leave a pass out.", "PASS", panel=_RESEARCH)
    ] = None
    passes: Annotated[
        str | None,
        _option(
            "Run this pipeline instead of the default.",
            "PIPELINE",
            "-p",
            "--passes",
            panel=_RESEARCH,
        ),
    ] = None
    check_values: Annotated[
        bool,
        _option(
            "Stop at the first pass that changes values.", None, "--check-values", panel=_RESEARCH
        ),
    ] = False
    check_samples: Annotated[
        int | None,
        _option("Check values on N seeded inputs.", "N", "--check-samples", panel=_RESEARCH),
    ] = None

    def options(self) -> dict[str, Any]:
        """The given flags as options of `compile`, with the plugin files under `load`."""
        settings: dict[str, object] = {}
        if self.settings:
            from ..support.parsing.documents import parse_setting

            settings = dict(map(parse_setting, self.settings))
        options = {
            "target_npu": self.target_npu,
            "optimize_level": self.optimize_level,
            "optimize_for": self.optimize_for,
            "memory_limit": None
            if self.memory_limit is None
            else parse_size("--memory-limit", self.memory_limit),
            "config": self.config,
            "input_shape": parse_shapes(self.input_shape),
            "signature": self.signature,
            "batch_size": self.batch_size,
            "machine_file": self.machine and str(self.machine),
            "machine": settings,
            "allow_inexact": self.allow_inexact,
            "no_cache": self.no_cache,
            "load": self.load,
            "allocator": self.allocator,
            "insert_after": _by_pass("--insert-after", self.insert_after),
            "replace_pass": _by_pass("--replace-pass", self.replace_pass),
            "skip_pass": self.skip_pass,
            "passes": self.passes,
            "check_values": self.check_values,
            "check_samples": self.check_samples,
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
