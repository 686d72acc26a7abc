"""The `npuc` command. Each subcommand imports what it needs, so that the others start fast."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..support.errors import UsageError
from ..support.text import count, dimensions, printable
from .entry import Verbose, Version, new_app, run_app, tell
from .options import AsJson, BatchSize, InputShape, NoCache, TargetNpu, parse_shapes

app = new_app()

Program = Annotated[
    Path, typer.Argument(metavar="PROGRAM", help="An ENF file, or a model or IR to compile first.")
]


@app.callback()
def npuc(version: Version = False) -> None:
    """Compile models for NPUs, and run them on a cycle-level, bit-exact simulator."""


@app.command("compile")
def compile_command(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A TFLite or ONNX model, or IR of any stage.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", show_default="output.<target-ir>"),
    ] = None,
    target_npu: TargetNpu = None,
    target_ir: Annotated[
        Literal["graph", "dfg", "cdfg", "gir", "lir", "enf"],
        typer.Option(help="The stage to stop at."),
    ] = "enf",
    dot_graph: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw that stage in Graphviz's DOT.")
    ] = None,
    input_shape: InputShape = None,
    batch_size: BatchSize = None,
    no_cache: NoCache = False,
    verbose: Verbose = False,
    version: Version = False,
) -> None:
    """Compile a model to an ENF program, or to the IR of a stage."""
    from ..compiler import compile

    output = output or Path(f"output.{target_ir}")
    _require_distinct([source], [output, dot_graph])
    result = compile(
        source,
        output=output,
        dot_graph=dot_graph,
        target_npu=target_npu,
        target_ir=target_ir,
        input_shape=parse_shapes(input_shape),
        batch_size=batch_size,
        no_cache=no_cache,
    )
    tell(f"wrote {output} ({count(len(result), 'byte')})")


@app.command()
def run(
    program: Program,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--input", metavar="X.npy", help="One for each input, in order.", show_default="random"
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="Y.npz", help="Save the outputs.")
    ] = None,
    target_npu: TargetNpu = None,
    input_shape: InputShape = None,
    batch_size: BatchSize = None,
    no_cache: NoCache = False,
    verbose: Verbose = False,
) -> None:
    """Run one inference, and show its values and cycles."""
    import numpy as np

    from ..reports.summary import latency_line
    from ..runtime.loading import load_simulation
    from ..runtime.sync import Runner
    from .arrays import random_inputs, read_array, write_arrays

    _require_distinct([program, *(inputs or [])], [output])
    if output and output.suffix.lower() not in (".npz", ".npy"):
        raise UsageError(f"--output {output} must end in .npz, or in .npy for a lone output")
    arrays = [read_array(path) for path in inputs or []]
    simulation = load_simulation(
        program,
        target_npu=target_npu,
        input_shape=parse_shapes(input_shape),
        batch_size=batch_size,
        no_cache=no_cache,
    )
    runner = Runner(simulation)
    ports = runner.outputs
    if not inputs and runner.inputs:
        tell("no --input was given, so the inputs are random")
        arrays = random_inputs(runner.inputs)
    results = runner.run(arrays)
    if output:
        write_arrays(output, ports, results)
    for port, array in zip(ports, results, strict=True):
        flat = array.reshape(-1)
        peak = f", largest at {flat.argmax()}" if flat.size > 1 else ""
        print(printable(f"{port.name}: {array.dtype} {dimensions(array.shape)}{peak}"))
        print(f"  {np.array2string(flat, threshold=16, edgeitems=6, max_line_width=1000)}")
    print(f"{latency_line(simulation.estimate())} (simulated)")


@app.command()
def estimate(
    program: Program,
    as_json: AsJson = False,
    target_npu: TargetNpu = None,
    input_shape: InputShape = None,
    batch_size: BatchSize = None,
    no_cache: NoCache = False,
    verbose: Verbose = False,
) -> None:
    """Show a program's cycles and memory, without computing values."""
    from ..reports.summary import summarise
    from ..runtime.loading import load_simulation

    figures = load_simulation(
        program,
        target_npu=target_npu,
        input_shape=parse_shapes(input_shape),
        batch_size=batch_size,
        no_cache=no_cache,
    ).estimate()
    sys.stdout.write(_as_json(figures) if as_json else summarise(figures))


@app.command("scan")
def scan_command(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A TFLite or ONNX model, or graph IR.")
    ],
    as_json: AsJson = False,
    target_npu: TargetNpu = None,
    input_shape: InputShape = None,
    batch_size: BatchSize = None,
) -> None:
    """Show what the NPU takes of a model, and why not the rest. Exits with 1 on FAIL."""
    from ..compiler.scan import scan
    from ..reports.scan import format_scan

    shapes = parse_shapes(input_shape)
    found = scan(model, target_npu=target_npu, input_shape=shapes, batch_size=batch_size)
    sys.stdout.write(_as_json(found) if as_json else format_scan(found))
    if found.verdict == "FAIL":
        raise typer.Exit(1)


@app.command()
def disassemble(
    program: Program, target_npu: TargetNpu = None, input_shape: InputShape = None
) -> None:
    """List a program's memories, signature and instructions."""
    from ..isa import disassembler
    from ..runtime.loading import load_program

    loaded = load_program(program, target_npu=target_npu, input_shape=parse_shapes(input_shape))
    sys.stdout.write(disassembler.disassemble(loaded))


def _as_json(record: Any) -> str:
    return f"{json.dumps(asdict(record), indent=2)}\n"


def _require_distinct(inputs: list[Path], outputs: list[Path | None]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if str(path) == "-":
            raise UsageError("- is not a file name here; use /dev/stdout")
        if path.resolve() in taken and not path.is_char_device():
            raise UsageError(f"{path} is named twice, and would be overwritten")
        taken.add(path.resolve())


def main() -> None:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    run_app(app, "npuc")
