"""Each layer of a model as a model of its own, with its values for one sample."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...compiler.pipelines.interpreter.tensors import run_model
from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...isa.enf import read_enf
from ...isa.program import Program
from ...kernels import Array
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
            program = read_enf(compile_variant(_extract(op, variables), variant, target))
            sides = ([values[value] for value in side] for side in (variables, op.results))
            found.append(LayerModel(f"{op.title} {op.layer}", program, *sides))
    return found


def _extract(op: graph.ComputeOp, variables: list[SSAValue]) -> ModuleOp:
    body: list[Operation] = []
    mapping: dict[SSAValue, SSAValue] = {}
    for number, value in enumerate(dict.fromkeys(op.operands)):
        if value in variables:
            body.append(graph.InputOp.assemble((), [value.type], port=f"x{number}"))
        else:
            assert isinstance(value.owner, graph.ConstantOp)
            body.append(value.owner.clone())
        mapping[value] = body[-1].results[0]
    body.append(clone := op.clone(mapping))
    body += (graph.OutputOp.assemble([y], port=f"y{n}") for n, y in enumerate(clone.results))
    return ModuleOp([graph.ModelOp.assemble((), (), body)])
