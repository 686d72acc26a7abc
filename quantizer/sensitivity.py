"""The error that each layer adds at the outputs, when it alone is quantised."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import asdict
from os import cpu_count
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits  # pyright: ignore[reportMissingTypeStubs]
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..analysis.interpreter import Interpreter, Step
from ..dialects import graph
from ..dialects.structure import ops_of
from ..kernels import Array
from ..passes.quantize.equalize import apply_gains
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.integer_forms import data_of, only_selects
from ..passes.quantize.plan import Plan, Scheme
from ..passes.quantize.ranges import Ranges
from ..passes.quantize.scales import Coding
from ..reports.quantization import LayerError
from .loop_steps import every_step, rerun
from .sqnr import SqnrMeter, output_parts

_MOST_THREADS = 8
"""Each holds a copy of the tensors after its change."""


class Change(NamedTuple):
    """One tensor is computed by `twin` in place of its own step, and then rounded by `coding`."""

    value: SSAValue
    twin: Step | None
    coding: Coding | None


def rounded_constants(
    interpreter: Interpreter[graph.ModelOp], plan: Plan
) -> dict[graph.LayerOp, Step]:
    """For each integer layer with weights or constants, a float step with those rounded."""
    twins, layers = dict[graph.LayerOp, Step](), set(plan.layers)
    for step in every_step(interpreter.steps):
        if not isinstance(op := step.op, graph.LayerOp) or op not in layers:
            continue
        twin = copy(step)
        twin.operands = list(step.operands)
        if isinstance(op, graph.WeightedOp):
            filters, bias = plan.weights(op).reals(plan.read(op, op.input).scale)
            twin.operands[1:] = np.moveaxis(filters, 0, op.CHANNEL_AXIS), bias
            twins[op] = twin
        elif not only_selects(op):
            for n, (value, array) in enumerate(zip(op.operands, step.operands, strict=False)):
                if isinstance(array, np.ndarray) and value in data_of(op):
                    twin.operands[n] = np.asarray(plan.read(op, value).rounded(array))
                    twins[op] = twin
    return twins


def measure_changes(
    interpreter: Interpreter[graph.ModelOp],
    changes: Sequence[Change],
    samples: Iterable[Sequence[Array]],
) -> list[SqnrMeter]:
    """The error at the outputs with each change alone. Only the layers after it run again."""
    parts = output_parts(interpreter.model)
    found = [SqnrMeter(parts) for _ in changes]
    own = {x: step for step in every_step(interpreter.steps) for x in step.results}
    exact: dict[SSAValue, Array] = {}

    def measure(change: Change, meter: SqnrMeter) -> None:
        value, twin, coding = change
        values, rounded = dict(exact), coding.rounded if coding else np.asarray
        changed = rerun(interpreter.steps, value, twin or own.get(value), rounded, values)
        for step in interpreter.steps:
            if not changed.isdisjoint(step.reads):
                step.run(values)
                changed.update(step.results)
        meter.add(interpreter.results(exact), interpreter.results(values))

    # The threads of BLAS wait for each other, and are ten times slower beside a busy process.
    with threadpool_limits(1), ThreadPoolExecutor(min(cpu_count() or 1, _MOST_THREADS)) as pool:
        for inputs in samples:
            interpreter.run(inputs, exact.__setitem__)
            list(pool.map(measure, changes, found))
    return found


def rank_layers(
    module: ModuleOp, ranges: Ranges, scheme: Scheme, samples: Iterable[Sequence[Array]]
) -> list[LayerError]:
    """The layers by their error, worst first. Inputs count as layers, and movements do not."""
    apply_gains(module, ranges.gains)
    interpreter = Interpreter.of_graph(module)
    plan = Plan(interpreter.model, ranges, scheme)
    twins, ports = rounded_constants(interpreter, plan), ops_of(interpreter.model, graph.InputOp)
    inputs = [x for x in map(port_value, ports) if x in plan.codings]
    layers = [op for op in plan.layers if op not in plan.reads or isinstance(op, graph.RealOp)]
    changes = [Change(x, None, plan.codings[x]) for x in inputs]
    changes += [Change(op.result, twins.get(op), plan.codings[op.result]) for op in layers]
    labels = [(plan.names[x], "input") for x in inputs] + [(op.layer, op.title) for op in layers]
    meters = measure_changes(interpreter, changes, samples)
    total = sum(meter.noise for meter in meters)
    return [
        LayerError(name=name, operator=title, share=meter.noise / total, **asdict(meter.worst))
        for (name, title), meter in sorted(
            zip(labels, meters, strict=True), key=lambda x: -x[1].noise
        )
    ]
