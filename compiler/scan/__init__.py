"""What an NPU takes of a model, and why not the rest. The compiler's own passes and rules judge."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...analysis.devices import Choice, choose_devices
from ...analysis.islands import macs_of
from ...dialects import graph, lir
from ...dialects.loops import repetitions
from ...dialects.ops import tensors_of
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...isa.enf import command_bytes
from ...passes.dfg.partition import Partition, peel_reshapes
from ...passes.legalize.legalize import Legalize
from ...passes.lir.emit import emit
from ...passes.target import Handover, Target
from ...reports.findings import Problem, Scan, ScannedLayer, ScannedPort, Status
from ...simulator.limits import check_footprints, oversize_by_memory
from ...support.errors import MissingPackage, NpucError, UsageError, error_context
from ...support.files import Source, read_source
from ..driver import Compilation
from ..options import Options
from ..pipelines.defaults import require_graph
from ..pipelines.manager import PassManager
from ..pipelines.pipeline import Pipeline
from .transposed import passes_transposed

_LARGEST = 5
_FOR_TARGET = Legalize | Partition


def scan(source: Source, **options: Any) -> Scan:
    """Judge a model, or graph IR, given by path or as bytes. `options` are those of `compile`."""
    return survey(source, Options.checked(options), compiles=True)


def survey(source: Source, settings: Options, compiles: bool) -> Scan:
    """With `compiles`, the model is compiled too, and passes only if the program fits the chip."""
    if settings.target_ir != "enf":
        raise UsageError("a scan covers the whole compilation, so it takes no target_ir")
    compilation = Compilation(*read_source(source), settings)
    module, pipeline = compilation.module, compilation.pipeline
    manager, passes = PassManager(pipeline), pipeline.passes
    with error_context(compilation.name):
        require_graph(module, "a scan needs the model or its graph IR")
        partition = next((step for step in passes if isinstance(step, Partition)), None)
        if partition is None:
            raise UsageError("a scan needs dfg-partition in the pipeline")
        split = next(n for n, step in enumerate(passes) if isinstance(step, _FOR_TARGET))
        manager.run(module, 0, split)
        target = pipeline.target.load()
        model = container_of(module, graph.ModelOp).clone()
        problems = [Problem(*found) for rule in target.model_rules if (found := rule(model))]
        warnings = list(target.warnings(model))
        inputs = [_port(op) for op in ops_of(model, graph.InputOp)]
        outputs = [_port(op) for op in ops_of(model, graph.OutputOp) if not op.sizes]
        layers = _layers(model, target, partition)
        foreign = Counter(op.title for op in ops_of(model, graph.ForeignOp))
        uncounted = sum(op.macs is None for op in ops_of(model, graph.ForeignOp))
        transposed_passes = not problems and passes_transposed(model, target)
        passed = not problems and all(layer.status != "rejected" for layer in layers)
        left = [0, 0] if passed else _left_after_legalising(module, pipeline, split, partition)
    consequence = target.on_failure
    if passed and compiles:  # PASS promises that the model compiles, so it must.
        try:
            manager.run(module, split)
            problems, consequence = _excesses(module), "it would not fit the chip"
        except MissingPackage:
            raise
        except NpucError as error:
            problems = [Problem(f"it does not compile: {error}", "make the model or batch smaller")]
        if problems:
            passed = transposed_passes = False
    elif compiles and not left[0]:  # Export would fix the layers, but not the size.
        with suppress(NpucError):
            manager.run(module, split)
            problems += _excesses(module)
    on_npu = [layer for layer in layers if layer.device == "npu"]
    macs, npu_macs = (sum(layer.macs for layer in some) for some in (layers, on_npu))
    share = npu_macs / macs if macs else float(len(on_npu) == len(layers))
    by_size = sorted(layers, key=lambda layer: (-layer.macs, -prod(layer.shape)))
    return Scan(
        target=pipeline.target.target,
        verdict="PASS" if passed else "FAIL",
        consequence="" if passed else consequence,
        transposed_passes=transposed_passes,
        rejected_after_export=left[0],
        rejected_after_inexact_export=left[1],
        inputs=inputs,
        outputs=outputs,
        census=dict(Counter(layer.operator for layer in layers).most_common()),
        custom_operators=dict(foreign.most_common()),
        operators=len(layers),
        npu_operators=len(on_npu),
        npu_operator_share=len(on_npu) / len(layers) if layers else 1.0,
        macs=macs,
        npu_macs=npu_macs,
        npu_mac_share=None if uncounted and share else share,
        largest_layers=[layer.index for layer in by_size[:_LARGEST]],
        problems=problems,
        warnings=warnings,
        layers=layers,
        uncounted_operators=uncounted,
    )


def _left_after_legalising(
    module: ModuleOp, pipeline: Pipeline, start: int, partition: Partition
) -> list[int]:
    """How many layers stay rejected after the exact rewrites, and after all.

    The passes from `start` up to the partition count among the exact rewrites.
    """
    module, counts, passes = module.clone(), list[int](), list(pipeline.passes)
    others = [x for x in passes[start : passes.index(partition)] if not isinstance(x, Legalize)]
    for inexact, extra in ((False, others), (True, [])):
        steps = [*passes[:start], Legalize(partition.target, partition.machine, inexact), *extra]
        PassManager(replace(pipeline, passes=steps)).run(module, start, len(steps))
        model = container_of(module, graph.ModelOp).clone()
        layers = _layers(model, pipeline.target.load(), partition)
        counts.append(sum(layer.status == "rejected" for layer in layers))
    return counts


def _port(op: graph.InputOp | graph.OutputOp) -> ScannedPort:
    shape, dtype, quant, _ = tensor_of((*op.results, *op.operands)[0])
    if quant is None or quant.axis is not None:
        return ScannedPort(op.port, shape, dtype, None, None)
    return ScannedPort(op.port, shape, dtype, quant.scale, quant.zero_point)


def _layers(model: graph.ModelOp, target: Target, partition: Partition) -> list[ScannedLayer]:
    peel_reshapes(model)
    choices = choose_devices(model, target, partition.keep_islands, partition.threshold)
    times = repetitions(model)
    return [_layer(n, op, x, times.get(op, 1)) for n, (op, x) in enumerate(choices.items())]


def _layer(index: int, op: graph.ComputeOp, choice: Choice, times: int) -> ScannedLayer:
    invocation, device, refusal = choice
    status: Status = device if refusal is None or isinstance(refusal, Handover) else "rejected"
    constants = tensors_of(x for x in op.operands if isinstance(x.owner, graph.ConstantOp))
    return ScannedLayer(
        index=index,
        name=op.layer,
        operator=op.title,
        shape=tensor_of(op.results[0]).shape,
        macs=macs_of(op, invocation) * times,
        constant_bytes=sum(tensor.bytes for tensor in constants),
        device=device,
        status=status,
        reason=refusal.reason if refusal else "",
        remedy=refusal.remedy if refusal else "",
        cause=choice.cause,
    )


def _excesses(module: ModuleOp) -> list[Problem]:
    program = emit(container_of(module, lir.ProgramOp))
    check_footprints(program)
    excesses = oversize_by_memory(program, command_bytes(program))
    machine, problems = program.machine, list[Problem]()
    for memory, excess in excesses.items():
        remedy = "use fewer weights and layers"
        if memory == machine.npu.working:
            remedy = f"try --memory-limit {machine.memories[memory].size}, or smaller tensors"
        problems.append(Problem(excess, remedy))
    return problems
