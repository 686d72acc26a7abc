"""The error that each layer adds at the outputs, when it alone is quantised."""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..dialects import graph
from ..kernels import Array
from ..passes.quantize.equalize import apply_gains
from ..passes.quantize.plan import Plan, Scheme
from ..passes.quantize.ranges import Ranges
from ..reports.quantization import LayerError
from .fidelity import BEST_DB, Fidelity
from .running import Executor, Step


def _rounded_step(step: Step, plan: Plan) -> Step:
    """With the weights and constants that the int8 layer has."""
    op, twin = step.op, copy(step)
    twin.operands = list(step.operands)
    if isinstance(op, graph.WeightedOp):
        filters, bias = plan.weights(op).reals(plan.codings[op.input].scale)
        twin.operands[1:] = np.moveaxis(filters, 0, op.CHANNEL_AXIS), bias
        return twin
    for position, (value, array) in enumerate(zip(op.operands, step.operands, strict=False)):
        if isinstance(array, np.ndarray) and value in plan.codings:
            twin.operands[position] = np.asarray(plan.codings[value].rounded(array))
    return twin


def rank_layers(
    module: ModuleOp, ranges: Ranges, scheme: Scheme, samples: Iterable[Sequence[Array]]
) -> list[LayerError]:
    """Worst first. An input counts as a layer, and one that only moves codes does not."""
    apply_gains(module, ranges.gains)
    executor = Executor(module)
    plan, chosen = Plan(executor.model, ranges, scheme), dict[SSAValue, Step | None]()
    chosen |= {x: None for x in executor.inputs if x in plan.codings}
    rounding = {op for op in plan.layers if op not in plan.reads or isinstance(op, graph.RealOp)}
    chosen |= {s.op.results[0]: _rounded_step(s, plan) for s in executor.steps if s.op in rounding}
    found = {value: Fidelity() for value in chosen}
    for inputs in samples:
        exact: dict[SSAValue, Array] = {}
        expected = executor.run(inputs, exact.__setitem__)
        for value, twin in chosen.items():
            values, changed = dict(exact), {value}
            if twin:
                twin.run(values)
            values[value] = plan.codings[value].rounded(values[value])
            for step in executor.steps:
                if not changed.isdisjoint(step.op.operands):
                    step.run(values)
                    changed.update(step.op.results)
            found[value].add(expected, executor.results(values))
    noise = {value: np.mean([10 ** (-x / 10) for x in f.by_output]) for value, f in found.items()}
    return [
        LayerError(
            name=twin.op.layer if twin else plan.names[value],
            operator=twin.op.title if twin else "input",
            sqnr_db=min(float(-10 * np.log10(noise[value])), BEST_DB),
            share=float(noise[value] / sum(noise.values())),
        )
        for value in sorted(chosen, key=lambda value: -noise[value])
        for twin in [chosen[value]]
    ]
