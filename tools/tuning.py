"""The subcommands that search over options: `tune` and `sweep`."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..support.errors import NpucError, UsageError
from ..support.files import remove_file, require_writable, write_atomically
from ..support.files.overwrites import note_written, paths_read
from ..support.files.suffixes import require_suffix
from ..support.text import count, printable
from .entry import as_json_text, tell
from .options import AsJson, argument, flag, takes_compile_flags

Scheduler = Annotated[str | None, flag("ADDRESS", "Compile on this Dask cluster.", ...)]
Jobs = Annotated[int | None, flag("-j --jobs N", "Compile N at once.", ..., min=1, max=1024)]
CandidateTimeout = Annotated[
    float | None,
    flag("SECONDS", "Stop a candidate after this long, and count it as failed.", ...),
]


@takes_compile_flags
def tune(
    options: dict[str, Any],
    model: Path | None = flag("MODEL", "The model to tune. Its file is never changed."),
    device: str | None = flag("TARGET", "The target, unless the configuration names it."),
    vitisai_config: Path | None = flag("FILE", "Start from these options, which stay fixed."),
    objectives: str | None = flag(
        "LIST",
        "In order, from compile, offload, latency, memory and energy.",
        show_default="compile,latency",
    ),
    mode: Literal["autonomous", "human-in-the-loop"] | None = flag(
        "MODE", "human-in-the-loop asks before each compilation.", show_default="autonomous"
    ),
    patience: int | None = flag(
        "N", "Stop after N iterations without improvement.", show_default="2", min=1
    ),
    target_offload: float | None = flag(
        "PERCENT", "Stop once the NPU has this share of the operators.", min=0, max=100
    ),
    max_iterations: int = flag("N", "The most iterations after the baseline.", 100, min=0),
    depth: Literal["auto", "fast", "complete"] | None = flag(
        "DEPTH", "fast, complete, or auto: fast while it explores offload.", show_default="auto"
    ),
    board: str | None = flag("COMMAND", "Times {enf}, or {model} with {config}, on a board."),
    board_runs: int = flag("N", "Runs on the board for each configuration.", 5, min=3, max=1000),
    board_timeout: float = flag("SECONDS", "The time limit of one board run.", 600, min=0, max=1e6),
    work_dir: Path = flag(
        "FOLDER", "Where the run is recorded. An unfinished one resumes.", Path("flag_opt_work")
    ),
    spill_workdir: Path | None = flag("FOLDER", "Use the memory analysis saved in this folder."),
    quantize_with: Path | None = flag("DATA", "Quantise a copy on this data first, and tune that."),
    keep_outputs: bool = flag("", "Keep each iteration's IR and reports.", True),
    why: str | None = flag("OPTION", "Say why this option was or was not tried, and stop."),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    candidate_timeout: CandidateTimeout = None,
    as_json: AsJson = False,
) -> None:
    """Search for the best compiler options, with evidence for each step."""
    from ..workflows.tuning import report
    from ..workflows.tuning.board_timing import Board
    from ..workflows.tuning.ledger import Ledger
    from ..workflows.tuning.memory_analysis import read_memory_analysis
    from ..workflows.tuning.plan import Plan
    from ..workflows.tuning.pools import open_pool
    from ..workflows.tuning.search import Search, Stop
    from ..workflows.tuning.summary import conclude
    from . import prompts

    if why is not None:
        print(*map(printable, Ledger.load(work_dir).why(why)), sep="\n")
        return
    if model is None:
        raise UsageError("give --model, or --why OPTION")
    _require_seconds(candidate_timeout)
    _require_outside(work_dir, model, vitisai_config, options.get("machine_file"), *paths_read())
    prompter = prompts.Prompter(sys.stdin.isatty() and sys.stderr.isatty())
    fixed = {"keep_outputs": keep_outputs} | _fixed(
        options, vitisai_config, device, prompter.device
    )
    analysis = spill_workdir and read_memory_analysis(spill_workdir, str(fixed["target_npu"]))
    if data := quantize_with or prompter.calibration_data(model, fixed):
        model = _quantised(model, data, work_dir, fixed)
    goals = prompter.objectives(objectives, target_offload is not None)
    plan = Plan(
        model,
        fixed,
        work_dir,
        goals,
        mode=prompter.choice("Mode", mode, "autonomous", "human-in-the-loop"),
        patience=prompter.patience(patience),
        target_offload=prompter.target_offload(target_offload, goals),
        depth=prompter.choice("Compile depth", depth, "auto", "complete"),
        max_iterations=max_iterations,
        board=None if board is None else Board(board, board_runs, board_timeout),
        memory_analysis=analysis,
        lookahead=jobs or (4 if scheduler else 1),
    )
    search = Search(plan)
    console = prompts.Console(search, sys.stderr if as_json else sys.stdout)
    console.say(report.analysis_lines(search))
    _interrupt_on_signals()
    with open_pool(jobs or 1, scheduler, search.ledger.running, candidate_timeout) as start:
        try:
            summary = conclude(search, search.run(start, console))
        except NpucError as error:
            with suppress(NpucError):
                conclude(search, Stop("error", str(error)))
            raise
    console.say(["", *report.summary_lines(summary)])
    if as_json:
        sys.stdout.write(as_json_text(summary))
    if summary.best is None:
        raise typer.Exit(1)


def _require_seconds(limit: float | None) -> None:
    if limit is not None and not 0 < limit <= 1e6:
        raise UsageError(f"--candidate-timeout is {limit:g}; it must be above 0, and up to 1000000")


def _interrupt_on_signals() -> None:
    """Make SIGTERM and SIGHUP end a run as Ctrl-C does, unless `nohup` ignores them."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _require_outside(folder: Path, *given: Path | str | None) -> None:
    for path in map(Path, filter(None, given)):
        if path.resolve().is_relative_to(folder.resolve()):
            first = path.resolve().relative_to(folder.resolve()).parts[:1]
            if "".join(first).startswith(("best_vitisai", "iteration_", "optimization_")):
                raise UsageError(f"this run would overwrite {path}; give another --work-dir")


def _fixed(
    options: dict[str, Any], config: Path | None, device: str | None, ask: Callable[[], str]
) -> dict[str, Any]:
    """The user's options, from the flags and the file."""
    from ..compiler.options import with_config
    from ..support.plugins import plugin_names
    from ..workflows.tuning.space import flattened

    if device and options.setdefault("target_npu", device) != device:
        raise UsageError(f"--device is {device}, but the other options say {options['target_npu']}")
    stored = with_config({"config": config})
    theirs, ours = stored.get("target_npu"), options.get("target_npu")
    if theirs in plugin_names("target") and ours not in (None, theirs):
        raise UsageError(f"{config} fixes the device as {theirs}, not {ours}")
    fixed = with_config(options | {"config": config})
    settled, now = flattened(stored), flattened(fixed)
    for name in sorted(settled.keys() - {"target_npu", "machine", "input_shape"}):
        if settled[name] != now[name]:
            raise UsageError(f"{config} fixes {name} as {settled[name]}, and a flag changes it")
    if not fixed.get("target_npu") and not fixed.get("machine_file"):
        fixed["target_npu"] = ask()
    if (name := fixed.get("target_npu")) and name not in plugin_names("target"):
        raise UsageError(
            f"unknown device {name!r}; choose from {', '.join(plugin_names('target'))}"
        )
    return _with_machine_read(fixed)


def _with_machine_read(options: dict[str, Any]) -> dict[str, Any]:
    """Inline the machine file, which a worker or a written configuration may not find."""
    from ..compiler.options import Options

    resolved, others = Options.of(options), dict(options)
    if others.pop("machine_file", None) or others.get("machine"):
        others |= {"target_npu": resolved.target_npu, "machine": dict(resolved.machine)}
    return others


def _quantised(model: Path, data: Path, folder: Path, fixed: dict[str, Any]) -> Path:
    """Quantise a copy. This consumes `input_shape` and `signature`, and takes them from `fixed`."""
    from ..quantizer import quantize_model
    from ..reports.quantization import format_quantization
    from ..workflows.tuning.quantised_copy import store_quantised

    form = "onnx" if model.suffix.lower() == ".onnx" else "tflite"
    source = {name: fixed.pop(name) for name in ("input_shape", "signature") if name in fixed}
    note_written(path := folder / f"quantized.{form}")
    result = quantize_model(model, data, format=form, **source)
    store_quantised(path, result.model, fixed)
    sys.stderr.write(format_quantization(result.report))
    return path


@takes_compile_flags
def sweep(
    options: dict[str, Any],
    models: Annotated[list[Path], argument("MODEL...", "Models, or graph IR.")],
    vary: list[str] | None = flag(
        "NAME=A,B,C", "Vary an option or machine path; A:B=1:2,3:4 varies two together. Repeatable."
    ),
    output: Path | None = flag(
        "-o --output FILE", "The CSV file to write.", show_default="standard output"
    ),
    plot: Path | None = flag("FILE.svg", "Draw each model's frontier."),
    against: str = flag(
        "NAME", "The figure or varied number along the x axis.", "peak_activation_bytes"
    ),
    figure: str = flag("NAME", "The figure along the y axis.", "latency_us"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    candidate_timeout: CandidateTimeout = None,
) -> None:
    """Compile and time every combination of models, options and machine parameters."""
    from ..workflows.tuning import sweep as workflow
    from ..workflows.tuning.pools import open_pool
    from ..workflows.tuning.sweep_figures import figure_name
    from ..workflows.tuning.sweep_journal import Journal
    from ..workflows.tuning.sweep_report import as_csv, as_svg

    _require_seconds(candidate_timeout)
    require_suffix(output, ".csv", ".txt")
    require_writable(output, plot)
    if plot and plot.suffix.lower() != ".svg":
        raise UsageError(f"--plot {plot} must end in .svg")
    axes = workflow.parse_axes(vary or ())
    settings = [
        x
        for name in axes
        for value in axes[name]
        for x in workflow.settings_of(name, value).items()
    ]
    words = {name for name, value in settings if type(value) not in (int, float)}
    numeric = [name for name in workflow.names_of(axes) if name not in words]
    plane = figure_name("--against", against, numeric), figure_name("--figure", figure, numeric)
    if "machine_file" in options:
        options = _with_machine_read(options)
    points = len(models) * prod(map(len, axes.values()))
    rows: list[workflow.Row] = []
    # A device or a pipe has no folder in which to keep a journal.
    is_file = output and not output.is_symlink() and (output.is_file() or not output.exists())
    journal = Journal(Path(f"{output}.journal")) if is_file else None
    if journal and journal.outcomes:
        tell(f"resuming from {journal.path}, for the points that have not changed")
    jobs = jobs or min(os.cpu_count() or 1, points)
    _interrupt_on_signals()
    try:
        with open_pool(jobs, scheduler, time_limit=candidate_timeout) as start:
            start = journal.resuming(start) if journal else start
            rows.extend(workflow.sweep(models, axes, options, start, plane))
    except (NpucError, KeyboardInterrupt):
        if rows and output:
            write_atomically(f"{output}.partial", as_csv(rows, *plane))
            advice = "; run it again to resume" * bool(journal)
            tell(f"wrote the first {count(len(rows), 'row')} to {output}.partial{advice}")
        elif rows:
            sys.stdout.write(as_csv(rows, *plane))
        raise
    table = as_csv(rows, *plane)
    if output:
        write_atomically(output, table)
        if journal:
            journal.remove()
            remove_file(f"{output}.partial")
        tell(f"wrote {output} ({count(len(rows), 'row')})")
    else:
        sys.stdout.write(table)
    compiled = [row for row in rows if row.result.figures]
    for name in plane if compiled else ():
        if all(row.value(name) is None for row in compiled):
            raise NpucError(
                f"no point has the figure {name}; `npuc estimate --json` shows those of one"
            )
    if plot:
        write_atomically(plot, as_svg(rows, *plane))
        tell(f"wrote {plot}")
    if failed := [row for row in rows if row.result.status == "failed"]:
        tell(f"{len(failed):,} of {count(len(rows), 'point')} failed: {failed[0].result.message}")
    if len(failed) == len(rows):
        raise typer.Exit(1)
