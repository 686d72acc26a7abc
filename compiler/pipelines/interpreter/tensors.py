"""Traces `graph` and `dfg`, which `analysis.interpreter` runs."""

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from ....analysis.interpreter import Interpreter, LoopStep, Step, Values
from ....dialects import dfg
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
            _note(step, values, trace, origins)
        for port, array in zip(ops_of(model, OutputBase), outputs, strict=True):
            outer, sources = outer_shape(port, array.shape), _sources([port.value], origins)
            trace.note_output(port.port, array.reshape(outer), sources, sizes=port.sizes)
        yield trace


def _sources(values: Sequence[SSAValue], origins: dict[SSAValue, Sources]) -> Sources:
    return Sources().union(*(origins.get(dfg.definition(x), ()) for x in values))


def _note(step: Step, values: Values, trace: Trace, origins: dict[SSAValue, Sources]) -> None:
    sources = _sources(step.op.operands, origins)
    if isinstance(step, LoopStep):
        origins.update(dict.fromkeys(step.op.results, sources))
        for inner in step.body:
            _note(inner, values, trace, origins)
        sources = _sources(step.loop.end.operands, origins)
    if step.kernel is None:
        origins.update(dict.fromkeys(step.results, sources))
        return
    first = values[step.results[0]]
    trace.note_call(step.layer, step.kernel, step.arguments(values), first, sources)
    for result in step.results:
        origins[result] = Sources([len(trace.layers)])
        trace.layers.append(LayerValues(step.layer, values[result], sources))
