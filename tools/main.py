"""The `npuc` command. It imports only the subcommand that runs, which imports what it needs."""

import sys
from collections.abc import Iterable
from importlib import import_module

import typer

from .entry import Version, new_app, run_app

COMMANDS = {
    "compile": "compiling",
    "run": "running",
    "estimate": "profiling",
    "scan": "compiling",
    "disassemble": "compiling",
    "quantize": "conversion",
    "export": "conversion",
    "generate": "generating",
    "calibrate": "profiling",
    "tune": "tuning",
    "sweep": "tuning",
    "bench": "running",
    "litmus": "running",
    "devices": "running",
    "cache": "caching",
    "serve": "serving",
    "build": "embedded",
    "c-runtime": "embedded",
    "compare": "research",
    "reduce": "research",
    "machine": "research",
    "k8s": "serving",
}
"""The module of each subcommand, in the order of `--help`."""


def npuc(version: Version = False) -> None:
    """Compile models for NPUs, and run them on a cycle-level, bit-exact simulator."""


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = new_app()
    app.callback()(npuc)
    for name in names:
        command = getattr(import_module(f".{COMMANDS[name]}", __package__), name.replace("-", "_"))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    run_app(build_app([sys.argv[1]] if sys.argv[1] in COMMANDS else COMMANDS), "npuc")
