"""The subcommands around the compiler: `compile`, `scan` and `disassemble`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..support.errors import UsageError
from ..support.text import count
from .entry import Verbose, Version, as_json_text, tell
from .options import AsJson, Generic, Program, argument, flag, takes_compile_flags


@takes_compile_flags
def compile(
    options: dict[str, Any],
    source: Annotated[
        Path | None,
        argument("SOURCE", "A TFLite, ONNX, Keras or TOSA model, or any IR."),
    ] = None,
    output: Path | None = flag("-o --output FILE", "Where to write.", show_default="output.STAGE"),
    target_ir: Literal["graph", "dfg", "cdfg", "gir", "lir", "enf"] = flag(
        "", "The stage to stop at.", "enf"
    ),
    generic: Generic = False,
    dot_graph: Path | None = flag("FILE", "Draw that stage as .dot, .svg or .png."),
    dot_layers: str | None = flag("A:B", "Draw only layers A to B, by name or number."),
    analyze_memory: Path | None = flag("FILE", "Show the use of memory, as .html or .json."),
    print_pipeline: bool = flag("--print-pipeline", "Only print the passes that would run.", False),
    verbose: Verbose = False,
    version: Version = False,
) -> None:
    """Compile a model to a program for its target, or to the IR of a stage."""
    # Or the threads of NumPy's BLAS would spin on every other core for 0.1 s after its import.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from .. import compiler

    if print_pipeline:
        from ..compiler.driver import pipeline_text

        print(pipeline_text(source, target_ir=target_ir, **options))
        return
    if source is None:
        raise UsageError("give a SOURCE: a TFLite or ONNX model, or IR")

    def default_output(suffix: str) -> Path:
        """Only the compiler knows the suffix, as IR names its own target."""
        nonlocal output
        return (output := Path(f"output{suffix}"))

    result = compiler.compile(
        source,
        output=output or default_output,
        dot_graph=dot_graph,
        dot_layers=dot_layers,
        analyze_memory=analyze_memory,
        target_ir=target_ir,
        print_op_generic=generic,
        **options,
    )
    tell(f"wrote {output} ({count(len(result), 'byte')})")


@takes_compile_flags
def scan(
    options: dict[str, Any],
    model: Annotated[Path, argument("MODEL", "A TFLite, ONNX or TOSA model, or graph IR.")],
    as_json: AsJson = False,
) -> None:
    """Show which layers the NPU takes, and why it rejects others. Exits with 1 on FAIL."""
    from ..compiler.scan import scan as scan_model
    from ..reports.scan import format_scan

    found = scan_model(model, **options)
    sys.stdout.write(as_json_text(found) if as_json else format_scan(found))
    if found.verdict == "FAIL":
        raise typer.Exit(1)


@takes_compile_flags
def disassemble(options: dict[str, Any], program: Program) -> None:
    """List a program's memories, signature and instructions."""
    from ..runtime.loading import disassembly

    sys.stdout.write(disassembly(program, **options))
