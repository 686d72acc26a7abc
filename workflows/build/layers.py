"""Each layer of a model as a model of its own, with its values for one sample."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...compiler.pipelines.interpreter.tensors import run_model
from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...isa.enf import read_enf
from ...isa.program import Program
from ...kernels import Array
from ..excerpt import excerpt
from .models import compile_variant
from .variants import Variant


class LayerModel(NamedTuple):
    title: str
    program: Program
    inputs: list[Array]
    outputs: list[Array]


def layer_models(
    module: ModuleOp, variant: Variant, target: str, sample: Array
) -> list[LayerModel]:
    """The values come from interpreting the graph."""
    model = container_of(module, graph.ModelOp)
    layers = list(ops_of(model, graph.ComputeOp))
    (trace,) = run_model(model, [[sample]])
    results = (result for op in layers for result in op.results)
    values: dict[SSAValue, Array] = dict(
        zip(results, (x.values for x in trace.layers), strict=True)
    )
    values |= {op.result: sample for op in ops_of(model, graph.InputOp)}
    values |= {op.result: op.array for op in ops_of(model, graph.StateOp)}
    found: list[LayerModel] = []
    for op in layers:
        variables = [value for value in dict.fromkeys(op.operands) if value in values]
        if variables:
            program = read_enf(compile_variant(excerpt(model, {op}), variant, target))
            sides = ([values[value] for value in side] for side in (variables, op.results))
            found.append(LayerModel(f"{op.title} {op.layer}", program, *sides))
    return found
