"""One compilation and its figures, from plain data that any process on any computer can be sent."""

import json
import os
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from ...analysis.devices import Cause
from ...compiler import compile
from ...compiler.cache.code import own_digest
from ...frontends import self_contained
from ...isa.formats import all_formats, require_format
from ...kernels import Array
from ...reports.findings import ScannedPort
from ...runtime.loading import load_simulation
from ...simulator import Estimate, Simulation
from ...simulator.interval import Interval
from ...simulator.limits import oversize_by_memory
from ...support import plugins
from ...support.errors import NpucError, NpucWarning, OutOfWorkingMemory, error_context
from ...support.files import PathLike, read_file, read_source
from .sweep_figures import figure_of
from .value_check import seeded_results

Depth = Literal["fast", "complete"]
KEPT = "model.outputs"
_PROCESS = os.urandom(8).hex()
_trial_lock = threading.Lock()  # Plugins and warning filters belong to the whole process.


@dataclass(frozen=True)
class ModelBundle:
    """A model, with all that compiling it needs."""

    model: bytes
    plugins: tuple[tuple[str, bytes], ...]
    compiler: str
    process: str = ""
    file_sha256: str = ""

    @staticmethod
    def of(path: PathLike, signature: str | None = None) -> "ModelBundle":
        name, data = read_source(path)
        with error_context(name):
            model = self_contained(data, name, signature)
        files = tuple((str(file), read_file(file)) for file in plugins.loaded_files)
        return ModelBundle(model, files, own_digest(), _PROCESS, sha256(data).hexdigest())


@dataclass(frozen=True)
class Task:
    options: dict[str, Any]
    depth: Depth = "complete"
    inputs: Sequence[ScannedPort] | None = None
    """The source's inputs. If given, the outcome has seeded outputs and the compiler's reports."""
    figures: Sequence[str] = ()
    """Further figures of the estimate that a task without `inputs` asks for."""


@dataclass(frozen=True)
class HostLayer:
    name: str
    operator: str
    reason: str
    cause: Cause = ""
    """Empty in the ledgers of earlier versions, whose iterations are measured again."""


@dataclass(frozen=True)
class Island:
    layers: int
    mac_percent: float
    cycles: int


@dataclass(frozen=True)
class Figures:
    """A program's simulated figures."""

    cycles: int
    latency_us: float
    peak_activation_bytes: int
    npu_mac_share: float | None
    host_ops: int
    energy_uj: float | None
    calibrated: bool
    enf_sha256: str
    vendor_like: bool | None = None
    """Whether it is scheduled as the vendor's compiler would. Ledgers of version 1 do not say."""


@dataclass(frozen=True)
class Placement:
    """A summary of a memory analysis."""

    spilled_bytes: int = 0
    staged_weight_bytes: int = 0
    in_place_buffers: int = 0
    above_bound_bytes: int = 0

    @staticmethod
    def of(analysis: Any) -> "Placement":
        memories = [x for x in analysis["memories"].values() if not x.get("local")]
        buffers = [buffer for memory in memories for buffer in memory["buffers"]]
        return Placement(
            sum(spill["bytes"] for spill in analysis["spills"]),
            sum(buffer["bytes"] for buffer in buffers if buffer["kind"] == "weights"),
            sum(buffer["in_place"] for buffer in buffers),
            sum(memory["working_bytes"] - memory["lower_bound_bytes"] for memory in memories),
        )


@dataclass(frozen=True)
class Result:
    status: Literal["compiled", "oversize", "probed", "failed"]
    """`oversize` simulates, but would not fit the chip. `probed` was compiled at fast depth."""
    message: str = ""
    figures: Figures | None = None
    host_layers: tuple[HostLayer, ...] = ()
    islands: tuple[Island, ...] = ()
    causes: dict[str, int] = field(default_factory=dict[str, int])
    """The cycles of all layers, by cause."""
    placement: Placement | None = None
    excesses: int = 0
    """How many of the chip's limits it is above."""
    lacks_working_memory: bool = False
    above_roofline_cycles: int = 0
    """By how much the NPU's layers exceed their roofline bounds, together."""


@dataclass(frozen=True)
class Outcome:
    result: Result
    layer_cycles: dict[str, int] = field(default_factory=dict[str, int])
    values: dict[str, Array] | str = ""
    """The outputs on seeded inputs, or why there are none."""
    files: dict[str, bytes] = field(default_factory=dict[str, bytes])
    interval: Interval | None = None
    """Around the latency of a vendor-like program, for a task without `inputs`."""
    vendor_working_bytes: int | None = None
    """Likewise."""
    figures: dict[str, float | str | None] = field(default_factory=dict[str, Any])


Pending = Callable[[], Outcome]
Start = Callable[[ModelBundle, Task], Pending]
"""Starts a trial, and gives the function that waits for it."""
DIED = Outcome(Result("failed", "its process died each time, perhaps for lack of memory"))


def run_trial(bundle: ModelBundle, task: Task) -> Outcome:
    if bundle.compiler != own_digest():
        raise NpucError("a worker has another version of npuc; install the same one everywhere")
    # The figures show what the warnings would say.
    quiet = warnings.catch_warnings(action="ignore", category=NpucWarning)
    with _trial_lock, _plugins_of(bundle), quiet:
        try:
            if task.inputs is None:
                result, _, found = _measured(compile(bundle.model, **task.options))
                return Outcome(
                    result,
                    interval=found.on_chip_interval,
                    vendor_working_bytes=found.vendor_working_bytes,
                    figures={name: figure_of(found, name) for name in task.figures},
                )
            return _with_reports(bundle, task, task.inputs)
        except NpucError as error:
            lacks = isinstance(error, OutOfWorkingMemory)
            failure = Result("failed", str(error), lacks_working_memory=lacks)
        except Exception as error:  # One point must not end a search.
            return Outcome(Result("failed", plugins.describe(error)))
        if task.inputs is not None and task.depth == "complete":
            with suppress(NpucError):  # Its partition is evidence for what to try next.
                probe = _with_reports(bundle, replace(task, depth="fast"), task.inputs)
                result = replace(probe.result, status="failed", message=failure.message)
                return replace(probe, result=replace(result, lacks_working_memory=lacks))
        return Outcome(failure)


def _plugins_of(bundle: ModelBundle) -> AbstractContextManager[None]:
    """The bundle's plugins. The process that made the bundle has loaded them already."""
    return nullcontext() if bundle.process == _PROCESS else _scope(bundle.plugins)


@cache
def _scope(files: tuple[tuple[str, bytes], ...]) -> plugins.Scope:
    with (scope := plugins.Scope()):
        for name, source in files:
            path = Path(name)
            if not path.is_file() or path.read_bytes() != source:
                path = Path(tempfile.mkdtemp(prefix="npuc-plugin-"), path.name)
                path.write_bytes(source)
            plugins.load_files([path])
    return scope


def program_file(folder: Path) -> Path:
    """The program in an iteration's folder. It has the suffix of its target's first format."""
    paths = [folder / f"model{form.suffix}" for form in all_formats()]
    return next(filter(Path.exists, paths), paths[0])


def _measured(data: bytes, hazards: bool = False) -> tuple[Result, Simulation, Estimate]:
    simulation = load_simulation(data, hazards)
    found = simulation.estimate()
    causes = Counter[str]()
    for layer in found.layers:
        causes.update(layer.causes)
    figures = Figures(
        *(found.cycles, found.latency_us, found.peak_activation_bytes, found.npu_mac_share),
        *(found.host_ops, found.energy_uj, found.accuracy.calibrated, sha256(data).hexdigest()),
        found.vendor_like,
    )
    excesses = oversize_by_memory(simulation.program, found.command_bytes)
    result = Result("oversize" if excesses else "compiled", "; ".join(excesses.values()), figures)
    lacks = simulation.program.machine.npu.working in excesses
    result = replace(result, causes=dict(causes.most_common()), excesses=len(excesses))
    above = sum(max(x.cycles - x.roofline_cycles, 0) for x in found.layers if x.roofline_cycles)
    return (
        replace(result, lacks_working_memory=lacks, above_roofline_cycles=above),
        simulation,
        found,
    )


def _with_reports(bundle: ModelBundle, task: Task, inputs: Sequence[ScannedPort]) -> Outcome:
    fast = task.depth == "fast"
    options = dict(task.options, keep_outputs=True, target_ir="dfg" if fast else "enf")
    with tempfile.TemporaryDirectory(prefix="npuc-trial-") as folder:
        data = compile(bundle.model, output=Path(folder, "model"), **options)
        files = {f"{KEPT}/{x.name}": x.read_bytes() for x in sorted(Path(folder, KEPT).iterdir())}
    result, values, cycles = Result("probed"), "", Counter[str]()
    if not fast:
        result, simulation, found = _measured(data, hazards=True)
        for layer in found.layers:
            cycles[layer.name] += layer.cycles
        analysis = json.loads(files[f"{KEPT}/memory.json"])
        result = replace(result, placement=Placement.of(analysis))
        files[f"model{require_format(data).suffix}"] = data
        values = seeded_results(simulation, inputs)
    partition = json.loads(files[f"{KEPT}/partition.json"])
    hosted = (x for x in partition["layers"] if x["device"] == "host")
    islands = (
        Island(len(x["layers"]), x["mac_percent"], sum(cycles[name] for name in set(x["layers"])))
        for x in partition["islands"]
    )
    layers = (HostLayer(x["name"], x["operator"], x["reason"], x["cause"]) for x in hosted)
    result = replace(result, host_layers=tuple(layers), islands=tuple(islands))
    return Outcome(result, dict(cycles), values, files)
