"""The error that each layer adds at the outputs, when it alone is quantised."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import asdict

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..analysis.interpreter import Interpreter, Step
from ..dialects import graph
from ..dialects.structure import ops_of
from ..kernels import Array
from ..passes.quantize.equalize import apply_gains
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.plan import Plan, Scheme
from ..passes.quantize.ranges import Ranges
from ..reports.quantization import LayerError
from .loop_steps import every_step, rerun
from .sqnr import SqnrMeter, output_parts


def _rounded_step(step: Step, plan: Plan) -> Step:
    """A copy of the step with the rounded weights and constants of the int8 layer."""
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
    """The layers by their error, worst first. Inputs count as layers, and movements do not."""
    apply_gains(module, ranges.gains)
    interpreter = Interpreter.of_graph(module)
    plan, chosen = Plan(interpreter.model, ranges, scheme), dict[SSAValue, Step | None]()
    ports = ops_of(interpreter.model, graph.InputOp)
    chosen |= {x: None for x in map(port_value, ports) if x in plan.codings}
    rounding = {op for op in plan.layers if op not in plan.reads or isinstance(op, graph.RealOp)}
    steps = every_step(interpreter.steps)
    chosen |= {s.results[0]: _rounded_step(s, plan) for s in steps if s.op in rounding}
    parts = output_parts(interpreter.model)
    found = {value: SqnrMeter(parts) for value in chosen}
    for inputs in samples:
        exact: dict[SSAValue, Array] = {}
        expected = interpreter.run(inputs, exact.__setitem__)
        for value, twin in chosen.items():
            values = dict(exact)
            changed = rerun(interpreter.steps, value, twin, plan.codings[value].rounded, values)
            for step in interpreter.steps:
                if not changed.isdisjoint(step.reads):
                    step.run(values)
                    changed.update(step.results)
            found[value].add(expected, interpreter.results(values))
    noise = {value: 10 ** (-meter.worst.sqnr_db / 10) for value, meter in found.items()}
    return [
        LayerError(
            name=twin.layer if twin else plan.names[value],
            operator=op.title if isinstance(op := value.owner, graph.LayerOp) and twin else "input",
            share=noise[value] / sum(noise.values()),
            **asdict(found[value].worst),
        )
        for value in sorted(chosen, key=lambda value: -noise[value])
        for twin in [chosen[value]]
    ]
