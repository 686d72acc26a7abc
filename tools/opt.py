"""The `npuc-opt` command: passes on a model or on IR."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..compiler.pipelines import parse_passes, run_passes
from ..dialects.text import parse_module, print_module
from ..frontends import as_ir_text, read_module
from ..passes import PASSES
from ..support.errors import NpucError, blame
from ..support.files import read_file, write_atomically
from .entry import Version, new_app, run_app
from .options import InputShape, parse_shapes

app = new_app()

_SEPARATOR = "// -----\n"
_EXPECTED = re.compile(r"//\s*expected-error\s*\{\{(.*)\}\}")


@app.command(epilog=f"Passes: {', '.join(PASSES)}.")
def opt(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A model, IR of any stage, or - for standard input."),
    ] = "-",
    passes: Annotated[
        str, typer.Option("-p", "--passes", metavar="PIPELINE", help="pass-a,pass-b{option=1}")
    ] = "",
    form: Annotated[
        Literal["mlir", "dot"], typer.Option("-t", "--to", help="What to print.")
    ] = "mlir",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write it, with weights.")
    ] = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="Keep weights on standard output too.")
    ] = False,
    input_shape: InputShape = None,
    split_input_file: Annotated[
        bool, typer.Option("--split-input-file", help="Treat each part between // ----- alone.")
    ] = False,
    verify_diagnostics: Annotated[
        bool,
        typer.Option(
            "--verify-diagnostics", help="Succeed only if each // expected-error {{text}} occurs."
        ),
    ] = False,
    version: Version = False,
) -> None:
    """Run passes on a model or on IR, and print the result."""
    pipeline, shapes = parse_passes(passes), parse_shapes(input_shape)
    data = sys.stdin.buffer.read() if file == "-" else read_file(file)
    with blame("standard input" if file == "-" else file):
        if (text := as_ir_text(data)) is None or shapes:
            modules = [read_module(data, "" if file == "-" else file, shapes)]
            run_passes(modules[0], pipeline)
        else:
            chunks = text.split(_SEPARATOR) if split_input_file else [text]
            modules = _process_chunks(chunks, pipeline, verify_diagnostics)
        if form == "dot":
            from ..reports.dot import to_dot

            texts = [to_dot(module) for module in modules]
        else:
            texts = [print_module(m, weights=weights or output is not None) for m in modules]
    if output:
        write_atomically(output, _SEPARATOR.join(texts))
    else:
        sys.stdout.buffer.write(_SEPARATOR.join(texts).encode())


def _process_chunks(chunks: list[str], pipeline: list[ModulePass], verify: bool) -> list[ModuleOp]:
    modules: list[ModuleOp] = []
    line = 1
    for chunk in chunks:
        expected = _EXPECTED.findall(chunk) if verify else []
        try:
            module = parse_module(chunk, line)
            run_passes(module, pipeline)
        except NpucError as error:
            if not expected:
                raise
            for text in expected:
                if text not in str(error):
                    raise NpucError(f"expected the error {text!r}, but got: {error}") from None
        else:
            if expected:
                raise NpucError(f"line {line}: expected the error {expected[0]!r}, but got none")
            modules.append(module)
        line += chunk.count("\n") + 1
    return modules


def main() -> None:
    run_app(app, "npuc-opt")
