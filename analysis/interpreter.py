"""The interpreter of `graph` and `dfg`, in which every value is a whole tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import dfg, graph
from ..dialects.structure import (
    ContainerT,
    DataOp,
    InputBase,
    OutputBase,
    StateBase,
    UpdateBase,
    container_of,
    ops_of,
)
from ..dialects.tensors import tensor_of
from ..isa.views import View
from ..kernels import Array, Kernel, spec_of
from ..simulator.values import Window
from ..support.errors import NpucError, error_context

Values = dict[SSAValue, Array]
Watcher = Callable[[SSAValue, Array], object]
Alteration = Callable[[SSAValue, Array], Array]


class Uninterpretable(NpucError):
    """An operation of a plugin's dialect names no kernel."""


@dataclass(eq=False)
class Step:
    """One operation, with its kernel and its constant operands worked out in advance."""

    op: Operation
    kernel: Kernel | None
    """None for a move, a view or the end of a region, which pass their operands on."""
    operands: list[SSAValue | Array]
    results: Sequence[SSAValue]

    def __post_init__(self) -> None:
        self.layer: str = getattr(self.op, "layer", "")
        self._specs = [tensor_of(result).spec for result in self.results]
        if self.kernel:
            given = [
                tensor_of(x).spec if isinstance(x, SSAValue) else spec_of(x) for x in self.operands
            ]
            with error_context(self.layer), error_context(self.kernel.name):
                self.kernel.verify(given, self._specs)

    def arguments(self, values: Values) -> list[Array]:
        return [values[x] if isinstance(x, SSAValue) else x for x in self.operands]

    def run(self, values: Values) -> None:
        arrays = self.arguments(values)
        with np.errstate(all="ignore"), error_context(self.layer):
            if self.kernel:
                arrays = self.kernel.execute(arrays, self._specs)
            elif isinstance(self.op, dfg.ViewOp):
                arrays = [_view(self.op, arrays[0])]
            for value, array, spec in zip(self.results, arrays, self._specs, strict=True):
                values[value] = np.asarray(array, spec.dtype)


def _step(op: Operation) -> Step:
    kernel, operands, results = None, op.operands, op.results
    match op:
        case graph.ComputeOp() if type(op).invocation is not graph.ComputeOp.invocation:
            with error_context(op.layer):
                kernel, operands = op.invocation()
        case dfg.KernelOp():
            kernel = op.kernel
        case dfg.YieldOp() if region := op.parent_op():
            results = region.results
        case dfg.MoveOp() | dfg.ViewOp():
            pass
        case _:
            with error_context(getattr(op, "layer", "")):
                raise Uninterpretable(f"{op.name} is no graph.LayerOp with an `invocation`")
    return Step(op, kernel, list(map(_constant_or, operands)), results)


def _constant_or(value: SSAValue | Array) -> SSAValue | Array:
    op = value.owner if isinstance(value, SSAValue) else None
    return op.array if isinstance(op, DataOp) and not isinstance(op, StateBase) else value


def _view(op: dfg.ViewOp, array: Array) -> Array:
    """The view is read from real bytes, so that wrong strides give wrong values."""
    stored, seen = (
        View("", address, tensor.dtype, tensor.shape, tensor.strides or ())
        for tensor, address in ((tensor_of(op.source), 0), (op.tensor, op.offset))
    )
    memory = np.zeros(stored.end, np.uint8)
    Window(memory, stored).write(array)
    return Window(memory, seen).read()


class Interpreter(Generic[ContainerT]):
    """Runs a model on one sample after another. State lasts from each run to the next.

    A tensor is freed after its last use, so a run needs no more than the model's live tensors.
    """

    def __init__(self, model: ContainerT) -> None:
        self.model = model
        self.inputs = [op.result for op in ops_of(model, InputBase)]
        self.outputs = [op.value for op in ops_of(model, OutputBase)]
        self.state: Values = {op.result: op.array for op in ops_of(model, StateBase)}
        self._updates = list(ops_of(model, UpdateBase))
        passive = InputBase | OutputBase | DataOp | UpdateBase | dfg.RegionOp
        self.steps = [_step(op) for op in model.block.walk() if not isinstance(op, passive)]
        kept = {*self.outputs, *(op.value for op in self._updates)}
        last = {x: step for step in self.steps for x in step.op.operands if x not in kept}
        self._last_uses: dict[Step, list[SSAValue]] = {}
        for value, step in last.items():
            self._last_uses.setdefault(step, []).append(value)

    @staticmethod
    def of_graph(module: ModuleOp) -> "Interpreter[graph.ModelOp]":
        return Interpreter(container_of(module, graph.ModelOp))

    def run(self, inputs: Sequence[Array], watch: Watcher | None = None) -> list[Array]:
        """The outputs. `watch` is shown each input, state and result."""

        def watched(value: SSAValue, array: Array) -> Array:
            if watch:
                watch(value, array)
            return array

        values = self.replay(inputs, self.state, watched)
        self.state = self.state | {op.state: _read(op.value, values) for op in self._updates}
        return self.results(values)

    def replay(
        self, inputs: Sequence[Array], state: Mapping[SSAValue, Array], alter: Alteration
    ) -> Values:
        """Run from `state`, with each tensor replaced by `alter`. `self.state` does not change."""
        given = *state.items(), *zip(self.inputs, inputs, strict=True)
        values = {value: alter(value, array) for value, array in given}
        for step in self.steps:
            step.run(values)
            values |= {value: alter(value, values[value]) for value in step.results}
            for value in self._last_uses.get(step, ()):
                values.pop(value, None)
        return values

    def results(self, values: Values) -> list[Array]:
        return [_read(output, values) for output in self.outputs]


def _read(value: SSAValue, values: Values) -> Array:
    return values[value] if value in values else np.asarray(_constant_or(value))
