"""The subcommands around the runtime: `run`, `bench`, `litmus` and `devices`."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..support.errors import UsageError, error_context
from ..support.files import require_writable, write_atomically
from ..support.files.suffixes import require_suffix
from ..support.plugins import load_files
from ..support.text import dimensions, printable
from .entry import Verbose, as_json_text, tell
from .image_flags import Bgr, Crop, Mean, Scale, Size
from .options import AsJson, Load, Program, argument, flag, takes_compile_flags

if TYPE_CHECKING:
    from ..kernels import Array

_WORKLOADS = {"l": "latency", "latency": "latency", "t": "throughput", "throughput": "throughput"}


@takes_compile_flags
def run(
    options: dict[str, Any],
    program: Program,
    inputs: list[Path] | None = flag(
        "--input DATA",
        "A .npy file, an image or a folder of either, for each input in order; or one .npz file.",
        show_default="random",
    ),
    mean: Mean = None,
    scale: Scale = None,
    size: Size = None,
    crop: Crop = False,
    bgr: Bgr = False,
    output: Path | None = flag("-o --output Y.npz", "Save the outputs."),
    verbose: Verbose = False,
) -> None:
    """Run one inference, or one for each sample, and show the values and cycles."""
    import numpy as np

    from ..reports.summary import simulated_line
    from ..runtime.arrays import write_arrays
    from ..runtime.feeds import read_feed
    from ..runtime.stacks import stacked_outputs
    from ..runtime.sync import private_runner
    from ..simulator.data_files import files_at
    from ..simulator.images import Preprocessing
    from ..simulator.inputs import random_inputs

    require_writable(output)
    if output and output.suffix.lower() not in (".npz", ".npy"):
        raise UsageError(f"--output {output} must end in .npz, or in .npy for a lone output")
    images = Preprocessing.of(mean, scale, size, crop, bgr)
    listed = [files_at(path, images) for path in inputs or []]
    runner = images.read_sized(
        lambda shapes: private_runner(
            program, options | ({"input_shape": shapes} if shapes else {})
        ),
        options.get("input_shape"),
    )
    if listed:
        feed = read_feed(listed, runner.inputs, images)
    else:
        images.require_unused()
        feed = None
        if runner.inputs:
            tell("no --input was given, so the inputs are random")
    if feed and feed.is_stack:
        with stacked_outputs(output, runner.outputs) as keep:
            for name, arrays in feed.runs:
                with error_context(name):
                    keep(results := runner.run(arrays))
                lines = map(_summary, (port.name for port in runner.outputs), results)
                print(printable(f"{name}: {'; '.join(lines)}"))
    else:
        results = runner.run(next(feed.runs).arrays if feed else random_inputs(runner.inputs))
        if output:
            write_arrays(output, runner.outputs, results)
        for port, array in zip(runner.outputs, results, strict=True):
            flat = array.reshape(-1)
            print(printable(_summary(port.name, array)))
            print(f"  {np.array2string(flat, threshold=16, edgeitems=6, max_line_width=1000)}")
    print(simulated_line(runner.estimate()))


def _summary(name: str, array: "Array") -> str:
    peak = f", largest at {array.argmax()}" if array.size > 1 else ""
    return f"{name}: {array.dtype} {dimensions(array.shape)}{peak}"


@takes_compile_flags
def bench(
    options: dict[str, Any],
    program: Program,
    workload: str = flag("L|T", "Measure latency (one query at a time) or throughput.", "L"),
    devices: str | None = flag("-d --devices DEVICES", "The devices to claim, such as 'warboy*2'."),
    queries: int = flag("-n --queries N", "Run at least this many queries.", 1000),
    duration: float = flag("SECONDS", "Run for at least this much simulated time.", 0),
    workers: int | None = flag("-w --workers N", "How many queries the runtime works on at once."),
    io_threads: int | None = flag("-t --io-threads N", "The number of concurrent clients."),
    rate: float | None = flag("QPS", "Let queries arrive at random, at this mean rate."),
    compiler_config: Path | None = flag(
        "-C --compiler-config FILE", "A YAML file of the runtime's compiler_config."
    ),
    sweep: bool = flag("--sweep", "Recommend PEs and a batch size, up to -b or 16.", False),
    latency_limit: float | None = flag("MS", "The highest p99 latency that --sweep may recommend."),
    reference: float | None = flag("RATE", "Compare with this measured rate of samples a second."),
    values: bool = flag("", "Also compute a few queries, to measure wall time.", True),
    trace_output: Path | None = flag("-T --trace-output FILE", "Trace the first queries."),
    output: Path | None = flag("-o --output FILE", "Write the figures as JSON."),
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Find latency and throughput under load, in simulated time."""
    from ..reports.bench import format_bench, format_sweep
    from ..runtime.settings import read_config_file
    from ..workflows import bench as workflow

    require_suffix(trace_output, ".json", ".txt")
    require_suffix(output, ".json", ".txt")
    require_writable(trace_output, output)
    config = (read_config_file(compiler_config) if compiler_config else {}) | options
    kind: Any = _WORKLOADS.get(workload.lower())
    if kind is None:
        raise UsageError(f"--workload is {workload!r}; it must be L or T")
    if sweep:
        if devices or io_threads or rate or reference or trace_output or duration:
            raise UsageError("--sweep chooses its own devices and workloads, and writes no trace")
        limit = None if latency_limit is None else latency_limit * 1e3
        result = workflow.sweep(
            program, worker_num=workers, compiler_config=config, latency_limit_us=limit
        )
        text = format_sweep(result)
    elif latency_limit is not None:
        raise UsageError("--latency-limit needs --sweep")
    else:
        result = workflow.bench(
            program,
            workflow.Load(kind, queries, duration, io_threads, rate),
            device=devices,
            worker_num=workers,
            compiler_config=config,
            values=values,
            reference=reference,
            trace=trace_output,
        )
        text = format_bench(result)
    if output:
        write_atomically(output, as_json_text(result))
    sys.stdout.write(as_json_text(result) if as_json else text)


@takes_compile_flags
def litmus(
    options: dict[str, Any],
    model: Annotated[Path, argument("MODEL", "A TFLite, ONNX or Keras model.")],
    dump: str | None = flag("PREFIX", "Zip the reports as PREFIX-TIMESTAMP.zip."),
    skip_quantization: bool = flag("--skip-quantization", "Compile a float model as it is.", False),
    verbose: Verbose = False,
) -> None:
    """Try a model: load it, quantise it on random data, compile it and run it."""
    from ..workflows import litmus as workflow

    archive = None if dump is None else Path(f"{dump}-{int(time.time())}.zip")
    require_writable(archive)

    def show(step: workflow.Step) -> None:
        print(printable(f"{step.name:9}{step.status:9}{step.detail}"), flush=True)

    result = workflow.litmus(model, skip_quantization=skip_quantization, watch=show, **options)
    if archive:
        while archive.exists():  # An earlier run in the same second.
            time.sleep(0.2)
            archive = Path(f"{dump}-{int(time.time())}.zip")
        write_atomically(archive, result.archive())
        tell(f"wrote {archive}")
    if not result.passed:
        raise typer.Exit(1)


def devices(as_json: AsJson = False, load: Load = None) -> None:
    """List the simulated PEs, and who holds each. NPUC_CARDS sets the cards."""
    from ..reports.tables import table
    from ..runtime.devices.locks import holders

    load_files(load or ())
    found = holders()
    if as_json:
        records = [
            {"pe": pe.name, "family": pe.family, "holder": holder and asdict(holder)}
            for pe, holder in found
        ]
        print(json.dumps(records, indent=2))
        return
    rows = [["simulated PE", "family", "held as", "process", "command"]]
    for pe, holder in found:
        who = [holder.device, str(holder.pid), holder.command] if holder else None
        rows.append([pe.name, pe.family, *(who or ["free", "", ""])])
    print(*table(rows, len(rows[0])), sep="\n")
