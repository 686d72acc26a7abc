"""One compilation, from a source's bytes to the output's."""

import logging
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.refusals import FLOAT
from ..dialects import dfg, lir
from ..dialects.structure import TargetedOp, container_of, ops_of
from ..dialects.text import print_module
from ..frontends import read_module
from ..isa.enf import command_bytes, write_enf
from ..passes.dfg.partition import Partition
from ..passes.legalize.legalize import Legalize
from ..passes.lir.allocate import require_within
from ..passes.lir.emit import emit
from ..passes.target import load_target
from ..simulator.limits import check_footprints, oversize
from ..support.compilation_record import note, recording, warn
from ..support.errors import NpucError, NpucWarning, error_context
from ..support.files import PathLike, Source, read_source, write_atomically
from ..support.plugins import DEFAULT_TARGET
from .options import Options
from .pipelines.defaults import partition_of, pipeline_for, stage_of, stage_pipelines
from .pipelines.deviation import deviation
from .pipelines.manager import Instrument, run_passes
from .pipelines.save_temps import SaveTemps
from .pipelines.text import format_passes
from .pipelines.value_check import ValueCheck

if TYPE_CHECKING:
    from ..reports.frontier import Point

log = logging.getLogger("npuc")


def compile_afresh(
    name: str,
    data: bytes,
    settings: Options,
    output: PathLike | None,
    dot_graph: PathLike | None,
    analyze_memory: PathLike | None,
) -> bytes:
    read = _reader(name, data, settings)
    progress = _Progress()
    if dot_graph is not None:
        from ..reports.dot import renderer_for

        renderer_for(dot_graph)
    with error_context(name):
        module = read()
        pipeline = pipeline_for(module, settings)
        save_temps = SaveTemps(settings, pipeline) if settings.keep_outputs and output else None
        checker = ValueCheck(count=settings.check_samples) if settings.check_values else None
        instruments = list(filter(None, (checker, progress, save_temps)))
        own = all(type(step).__module__.startswith("npuc.") for step in pipeline)
        run_passes(module, pipeline, instruments, read, own and not settings.check_values)
        if settings.target_ir == "enf":
            result = _encode(module, progress.concerns, settings.memory_limit)
        else:
            result = print_module(module, weights=True).encode()
    if progress.concerns:
        warn("; and ".join(progress.concerns))
    if output is not None:
        write_atomically(output, result)
    partition = partition_of([*pipeline, *stage_pipelines(settings)["dfg"]])
    if save_temps and output:
        from .reporting import memory_report

        if stage_of(module) == "lir":
            report = memory_report("memory.json", name, data, module, partition, settings, [])
            save_temps.files["memory.json"] = report
        save_temps.write_beside(output)
    if dot_graph is not None:
        from ..reports.dot import write_picture
        from .reporting import layer_cycles

        write_picture(
            dot_graph, module, layer_cycles(module, partition, settings), partition.target
        )
    if analyze_memory is not None:
        from .reporting import memory_report

        with error_context(name):
            points = _frontier(read, settings)
            report = memory_report(analyze_memory, name, data, module, partition, settings, points)
        write_atomically(analyze_memory, report)
    return result


def frontier(source: Source, **options: Any) -> list["Point"]:
    """A few programs from the fastest to the smallest. None below -O2, or for tiled IR."""
    settings, name, read = _prepare(source, options)
    with error_context(name):
        return _frontier(read, settings)


def _frontier(read: Callable[[], ModuleOp], settings: Options) -> list["Point"]:
    from .reporting import trace_frontier

    with warnings.catch_warnings(), recording():
        warnings.simplefilter("ignore", NpucWarning)  # Compiling has given them already.
        module = read()
        return trace_frontier(module, pipeline_for(module, replace(settings, target_ir="enf")))


def pipeline_text(source: Source | None, **options: Any) -> str:
    """The passes that `compile` would run, as `npuc-opt -p` takes them. None stands for a model."""
    if source is None:
        source = b"graph.model do {}"
    settings, name, read = _prepare(source, options)
    with error_context(name):
        return format_passes(pipeline_for(read(), settings))


def _prepare(
    source: Source, options: dict[str, Any]
) -> tuple[Options, str, Callable[[], ModuleOp]]:
    settings = Options.of(options)
    name, data = read_source(source)
    return settings, name, _reader(name, data, settings)


def _reader(name: str, data: bytes, settings: Options) -> Callable[[], ModuleOp]:
    if settings.target_npu:
        load_target(settings.target_npu)  # A misspelt name should not wait for a slow import.

    def read() -> ModuleOp:
        module = read_module(data, name, settings.input_shape, settings.signature)
        _check_target(module, settings)
        return module

    return read


def _check_target(module: ModuleOp, options: Options) -> None:
    model = container_of(module)
    if not isinstance(model, TargetedOp):
        load_target(options.target_npu or DEFAULT_TARGET, options.machine)
    elif options.target_npu not in (None, model.target):
        raise NpucError(
            f"this IR is for {model.target}, not {options.target_npu}; "
            "start from the model or its graph IR to change the target"
        )
    elif options.machine and dict(options.machine) != dict(model.machine):
        raise NpucError("this IR has its machine already; start from the model to change it")


class _Progress(Instrument):
    """Logs each pass, and gathers what to warn of."""

    def __init__(self) -> None:
        self.concerns: list[str] = []
        self.started = 0.0
        self.exact: ModuleOp | None = None

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, Legalize) and step.inexact:
            self.exact = module.clone()
            run_passes(self.exact, [replace(step, inexact=False)])
        self.started = time.perf_counter()

    def after(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        log.info("%-20s %7.1f ms", step.name, (time.perf_counter() - self.started) * 1e3)
        exact, self.exact = self.exact, None
        if exact is not None and print_module(exact) != print_module(module):
            self.concerns.append(f"inexact rewrites were used: {deviation(exact, module)}")
        if isinstance(step, Partition):
            self.concerns += _offload_concerns(container_of(module, dfg.ModelOp))


def _offload_concerns(model: dfg.ModelOp) -> list[str]:
    """A model is float if most MACs are, as a quantised one may have float layers at its ends."""
    kernels = list(ops_of(model, dfg.KernelOp))
    reasons = Counter[str]()
    for op in kernels:
        reasons[op.reason] += _macs(op)
    total, hosted = reasons.total(), all(op.device == "host" for op in kernels)
    if 2 * reasons[FLOAT.reason] > total or (hosted and not total and FLOAT.reason in reasons):
        way_out = f"it must be quantised to run on {model.target}"
        return [f"the model is float, so it runs on the host; {way_out}"]
    if total and not reasons[""]:
        return [f"none of its MACs run on the NPU, mostly as {reasons.most_common(1)[0][0]}"]
    return []


def _macs(op: dfg.KernelOp) -> int:
    inputs, outputs = op.specs
    return op.kernel.work(inputs, outputs[0]).macs(outputs[0].size)


def _encode(module: ModuleOp, concerns: list[str], limit: int | None) -> bytes:
    if (stage := stage_of(module)) != "lir":
        raise NpucError(f"the passes end at the {stage} stage, and an ENF needs lir")
    program = emit(container_of(module, lir.ProgramOp))
    check_footprints(program)
    require_within(sum(footprint.working for footprint in program.footprints), limit)
    for layer in program.layers:
        if layer.reason:
            note(f"{layer.name}: {layer.reason}; it runs on the host")
    if excesses := oversize(program, command_bytes(program)):
        working = program.machine.npu.working
        hint = any(f" of {working}," in excess for excess in excesses)
        way_out = f" (try --memory-limit {program.machine.memories[working].size})" * hint
        concerns.append(f"{'; '.join(excesses)}; it simulates, but would not fit the chip{way_out}")
    return write_enf(program)
