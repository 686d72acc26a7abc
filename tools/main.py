"""The `npuc` command. Each subcommand imports what it needs, so that the others start fast."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..support.errors import UsageError
from ..support.files import require_writable
from ..support.plugins import DEFAULT_TARGET, plugin_names
from ..support.text import count, dimensions, printable
from . import caching, conversion, embedded, profiling, research, running, serving, tuning
from .entry import Verbose, Version, as_json_text, new_app, run_app, tell
from .options import AsJson, Program, argument, flag, takes_compile_flags

app = new_app()


@app.callback()
def npuc(version: Version = False) -> None:
    """Compile models for NPUs, and run them on a cycle-level, bit-exact simulator."""


@app.command("compile")
@takes_compile_flags
def compile_command(
    options: dict[str, Any],
    source: Annotated[
        Path | None,
        argument("SOURCE", "A TFLite, ONNX or Keras model, or any IR."),
    ] = None,
    output: Path | None = flag("-o --output FILE", "Where to write.", show_default="output.STAGE"),
    target_ir: Literal["graph", "dfg", "cdfg", "gir", "lir", "enf"] = flag(
        "", "The stage to stop at.", "enf"
    ),
    dot_graph: Path | None = flag("FILE", "Draw that stage as .dot, .svg or .png."),
    dot_layers: str | None = flag("A:B", "Draw only layers A to B, by name or number."),
    analyze_memory: Path | None = flag("FILE", "Show the use of memory, as .html or .json."),
    print_pipeline: bool = flag("--print-pipeline", "Only print the passes that would run.", False),
    verbose: Verbose = False,
    version: Version = False,
) -> None:
    """Compile a model to a program for its target, or to the IR of a stage."""
    from ..compiler import compile

    if print_pipeline:
        from ..compiler.driver import pipeline_text

        print(pipeline_text(source, target_ir=target_ir, **options))
        return
    if source is None:
        raise UsageError("give a SOURCE: a TFLite or ONNX model, or IR")
    output = output or Path(f"output{_default_suffix(target_ir, options)}")
    result = compile(
        source,
        output=output,
        dot_graph=dot_graph,
        dot_layers=dot_layers,
        analyze_memory=analyze_memory,
        target_ir=target_ir,
        **options,
    )
    tell(f"wrote {output} ({count(len(result), 'byte')})")


def _default_suffix(target_ir: str, options: dict[str, Any]) -> str:
    # Loading a target imports the compiler, which a hit in the cache can otherwise do without.
    if target_ir != "enf" or set(plugin_names("program format")) <= {"enf"}:
        return f".{target_ir}"
    from ..compiler import Options
    from ..isa.formats import choose_format
    from ..passes.target import load_target

    target = load_target(Options.of(options).target_npu or DEFAULT_TARGET)
    return choose_format(target.emitters, None).suffix


@app.command()
@takes_compile_flags
def run(
    options: dict[str, Any],
    program: Program,
    inputs: list[Path] | None = flag(
        "--input X.npy", "An input array. Give one for each input, in order.", show_default="random"
    ),
    output: Path | None = flag("-o --output Y.npz", "Save the outputs."),
    verbose: Verbose = False,
) -> None:
    """Run one inference, and show its values and cycles."""
    import numpy as np

    from ..reports.summary import simulated_line
    from ..runtime.arrays import read_array, write_arrays
    from ..runtime.sync import private_runner
    from ..simulator.inputs import random_inputs

    require_writable(output)
    if output and output.suffix.lower() not in (".npz", ".npy"):
        raise UsageError(f"--output {output} must end in .npz, or in .npy for a lone output")
    arrays = [read_array(path) for path in inputs or []]
    runner = private_runner(program, options)
    if not inputs and runner.inputs:
        tell("no --input was given, so the inputs are random")
        arrays = random_inputs(runner.inputs)
    results = runner.run(arrays)
    if output:
        write_arrays(output, runner.outputs, results)
    for port, array in zip(runner.outputs, results, strict=True):
        flat = array.reshape(-1)
        peak = f", largest at {flat.argmax()}" if flat.size > 1 else ""
        print(printable(f"{port.name}: {array.dtype} {dimensions(array.shape)}{peak}"))
        print(f"  {np.array2string(flat, threshold=16, edgeitems=6, max_line_width=1000)}")
    print(simulated_line(runner.estimate()))


app.command()(profiling.estimate)


@app.command("scan")
@takes_compile_flags
def scan_command(
    options: dict[str, Any],
    model: Annotated[Path, argument("MODEL", "A TFLite or ONNX model, or graph IR.")],
    as_json: AsJson = False,
) -> None:
    """Show which layers the NPU takes, and why it rejects others. Exits with 1 on FAIL."""
    from ..compiler.scan import scan
    from ..reports.scan import format_scan

    found = scan(model, **options)
    sys.stdout.write(as_json_text(found) if as_json else format_scan(found))
    if found.verdict == "FAIL":
        raise typer.Exit(1)


@app.command()
@takes_compile_flags
def disassemble(options: dict[str, Any], program: Program) -> None:
    """List a program's memories, signature and instructions."""
    from ..runtime.loading import disassembly

    sys.stdout.write(disassembly(program, **options))


for command in (
    conversion.quantize,
    conversion.export,
    profiling.calibrate,
    tuning.tune,
    tuning.sweep,
    running.bench,
    running.litmus,
    running.devices,
    caching.cache,
    serving.serve,
    embedded.build,
    embedded.c_runtime,
    research.compare,
    research.reduce,
    research.machine,
):
    app.command()(command)
app.add_typer(serving.k8s, name="k8s")


def main() -> None:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    # Typer builds a validator for each option of each command, which takes a tenth of a second.
    commands = app.registered_commands
    named = [
        x
        for x in commands
        if sys.argv[1] == (x.name or getattr(x.callback, "__name__", "").replace("_", "-"))
    ]
    if named:
        app.registered_commands, app.registered_groups = named, []
    run_app(app, "npuc")
