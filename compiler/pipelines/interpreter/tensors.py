"""Interprets `graph` and `dfg`, in which every value is a whole tensor."""

from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import dfg, graph
from ....dialects.structure import ContainerOp, DataOp, InputBase, OutputBase, UpdateBase
from ....dialects.tensors import Tensor, tensor_of
from ....isa.views import View
from ....kernels import Array, Kernel, evaluate
from ....simulator.values import Window
from ....support.errors import error_context
from .signature import outer_shape
from .trace import LayerValues, Sources, Trace, Uninterpretable


def run_model(model: ContainerOp, samples: Sequence[Sequence[Array]]) -> Iterator[Trace]:
    state: dict[SSAValue, Array] = {}
    return (_run(model, inputs, state) for inputs in samples)


def _run(model: ContainerOp, inputs: Sequence[Array], state: dict[SSAValue, Array]) -> Trace:
    trace, given, values = Trace(), iter(inputs), dict(state)
    origins: dict[SSAValue, Sources] = {}

    def sources(op: Operation) -> Sources:
        return Sources().union(*(origins.get(operand, ()) for operand in op.operands))

    def call(op: graph.ComputeOp | dfg.KernelOp, kernel: Kernel, arrays: list[Array]) -> None:
        results = evaluate(kernel, arrays, [tensor_of(result).spec for result in op.results])
        trace.note_call(op.layer, kernel, arrays, results[0], sources(op))
        for value, result in zip(op.results, results, strict=True):
            values[value], origins[value] = result, Sources([len(trace.layers)])
            trace.layers.append(LayerValues(op.layer, result, sources(op)))

    def visit(op: Operation) -> None:
        operands = [values[operand] for operand in op.operands]
        match op:
            case InputBase():
                values[op.result] = next(given).reshape(op.tensor.shape)
            case DataOp():
                values.setdefault(op.result, op.array)
            case OutputBase():
                array = operands[0].reshape(outer_shape(op, operands[0].shape))
                trace.note_output(op.port, array, sources(op), sizes=op.sizes)
            case UpdateBase():
                state[op.state] = operands[1]
            case graph.ComputeOp() if type(op).invocation is not graph.ComputeOp.invocation:
                kernel, taken = op.invocation()
                call(op, kernel, [x if isinstance(x, np.ndarray) else values[x] for x in taken])
            case dfg.KernelOp():
                call(op, op.kernel, operands)
            case dfg.MoveOp():
                values[op.result], origins[op.result] = operands[0], sources(op)
            case dfg.ViewOp():
                values[op.result] = _view(operands[0], tensor_of(op.source), op.tensor, op.offset)
                origins[op.result] = sources(op)
            case dfg.YieldOp() if region := op.parent_op():
                values.update(zip(region.results, operands, strict=True))
                for result, value in zip(region.results, op.operands, strict=True):
                    origins[result] = origins.get(value, Sources())
            case dfg.RegionOp():
                pass
            case _:
                raise Uninterpretable(f"{op.name} is no graph.LayerOp with an `invocation`")

    for op in model.block.walk():
        with error_context(getattr(op, "layer", "")):
            visit(op)
    return trace


def _view(array: Array, source: Tensor, view: Tensor, offset: int) -> Array:
    """Through real bytes, so that wrong strides give wrong values."""
    stored, seen = (
        View("", address, tensor.dtype, tensor.shape, tensor.strides or ())
        for tensor, address in ((source, 0), (view, offset))
    )
    memory = np.zeros(stored.end, np.uint8)
    Window(memory, stored).write(array)
    return Window(memory, seen).read()
