"""One compilation, from a source's bytes to the output's."""

import logging
import time
import warnings
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import dfg, lir
from ..dialects.structure import TargetedOp, container_of, ops_of
from ..dialects.text import print_module
from ..frontends import read_module
from ..isa.enf import command_bytes, write_enf
from ..passes.dfg.partition import Partition
from ..passes.dfg.verdicts import FLOAT
from ..passes.target import DEFAULT_TARGET, load_target
from ..simulator.limits import check_footprints, oversize
from ..support.errors import NpucError, NpucWarning, blame
from ..support.files import PathLike, Source, read_source, write_atomically
from .emit import emit
from .options import Options
from .pipelines import pipeline_for, run_passes

log = logging.getLogger("npuc")


def compile(
    source: Source,
    *,
    output: PathLike | None = None,
    dot_graph: PathLike | None = None,
    **options: Any,
) -> bytes:
    """Compile a model, or IR of any stage, given by path or as bytes.

    `options` are the fields of `Options`. The result is the ENF or, with `target_ir`, that stage's
    text in UTF-8. It is written to `output` too, if that is given.
    """
    settings = Options.of(options)
    if settings.target_npu:
        load_target(settings.target_npu)  # A misspelt name should not wait for a slow import.
    name, data = read_source(source)
    with blame(name):
        module = read_module(data, name, settings.input_shape)
        _check_target(module, settings)
        concerns = _lower(module, settings)
        if settings.target_ir == "enf":
            result = _encode(module, concerns)
        else:
            result = print_module(module, weights=True).encode()
    if concerns:
        warnings.warn("; and ".join(concerns), NpucWarning, stacklevel=2)
    if output is not None:
        write_atomically(output, result)
    if dot_graph is not None:
        from ..reports.dot import to_dot

        write_atomically(dot_graph, to_dot(module))
    return result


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


def _lower(module: ModuleOp, options: Options) -> list[str]:
    """Returns what to warn of."""
    started = time.perf_counter()
    concerns: list[str] = []

    def report(step: ModulePass) -> None:
        nonlocal started
        log.info("%-20s %7.1f ms", step.name, (time.perf_counter() - started) * 1e3)
        if isinstance(step, Partition) and _is_float(model := container_of(module, dfg.ModelOp)):
            concerns.append(
                "the model is float, so it runs on the host; "
                f"it must be quantised to run on {model.target}"
            )
        started = time.perf_counter()

    run_passes(module, pipeline_for(module, options), report)
    return concerns


def _is_float(model: dfg.ModelOp) -> bool:
    """Judged by most of its MACs, as quantised models often have a few float layers at the ends."""
    kernels = list(ops_of(model, dfg.KernelOp))
    floats = [op for op in kernels if op.reason == FLOAT.reason]
    if total := sum(map(_macs, kernels)):
        return 2 * sum(map(_macs, floats)) > total
    return bool(floats) and all(op.device == "host" for op in kernels)


def _macs(op: dfg.KernelOp) -> int:
    inputs, outputs = op.specs
    return op.kernel.work(inputs, outputs[0]).depth * outputs[0].size


def _encode(module: ModuleOp, concerns: list[str]) -> bytes:
    program = emit(container_of(module, lir.ProgramOp))
    check_footprints(program)
    for layer in program.layers:
        if layer.reason:
            log.info("%s: %s; it runs on the host", layer.name, layer.reason)
    if excesses := oversize(program, command_bytes(program)):
        concerns.append(f"{'; '.join(excesses)}; it simulates, but would not fit the chip")
    return write_enf(program)
