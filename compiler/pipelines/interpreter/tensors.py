"""Traces `graph` and `dfg`, which `analysis.interpreter` runs."""

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from ....analysis.interpreter import Interpreter, Values
from ....dialects.structure import ContainerOp, OutputBase, ops_of
from ....dialects.tensors import tensor_of
from ....kernels import Array
from .signature import outer_shape
from .trace import LayerValues, Sources, Trace


def run_model(model: ContainerOp, samples: Sequence[Sequence[Array]]) -> Iterator[Trace]:
    interpreter = Interpreter(model)
    shapes = [tensor_of(port).shape for port in interpreter.inputs]
    for inputs in samples:
        trace, values, origins = Trace(), Values(), dict[SSAValue, Sources]()
        shaped = [array.reshape(shape) for array, shape in zip(inputs, shapes, strict=True)]
        outputs = interpreter.run(shaped, values.__setitem__)
        for step in interpreter.steps:
            by_operand = [origins.get(operand, Sources()) for operand in step.op.operands]
            if step.kernel is None:
                origins.update(zip(step.results, by_operand, strict=True))
                continue
            sources, first = Sources().union(*by_operand), values[step.results[0]]
            trace.note_call(step.layer, step.kernel, step.arguments(values), first, sources)
            for result in step.results:
                origins[result] = Sources([len(trace.layers)])
                trace.layers.append(LayerValues(step.layer, values[result], sources))
        for port, array in zip(ops_of(model, OutputBase), outputs, strict=True):
            outer, sources = outer_shape(port, array.shape), origins.get(port.value, Sources())
            trace.note_output(port.port, array.reshape(outer), sources, sizes=port.sizes)
        yield trace
