"""Runs a graph on one sample after another, keeping only the tensors that are still needed."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..dialects import graph
from ..dialects.structure import container_of, ops_of
from ..dialects.tensors import tensor_of
from ..kernels import Array
from ..support.errors import error_context

Watcher = Callable[[SSAValue, Array], object]
Alteration = Callable[[SSAValue, Array], Array]


class Step:
    def __init__(self, op: graph.ComputeOp) -> None:
        self.op, (self.kernel, operands) = op, op.invocation()
        self.operands = [x if isinstance(x, np.ndarray) else _constant_or(x) for x in operands]
        self.specs = [tensor_of(result).spec for result in op.results]

    def run(self, values: dict[SSAValue, Array]) -> None:
        arrays = [x if isinstance(x, np.ndarray) else values[x] for x in self.operands]
        with np.errstate(all="ignore"), error_context(self.op.layer):
            results = self.kernel.execute(arrays, self.specs)
            for value, result, spec in zip(self.op.results, results, self.specs, strict=True):
                values[value] = np.asarray(result, spec.dtype)


def _constant_or(value: SSAValue) -> SSAValue | Array:
    return value if (array := graph.constant_array(value)) is None else array


class Executor:
    """State lasts from each run to the next."""

    def __init__(self, module: ModuleOp) -> None:
        self.model = container_of(module, graph.ModelOp)
        self.inputs = [op.result for op in ops_of(self.model, graph.InputOp)]
        self.outputs = [op.value for op in ops_of(self.model, graph.OutputOp)]
        self.steps = list(map(Step, ops_of(self.model, graph.ComputeOp)))
        self.state: dict[SSAValue, Array] = {
            x.result: x.array for x in ops_of(self.model, graph.StateOp)
        }
        self._updates = list(ops_of(self.model, graph.UpdateOp))
        kept = {*self.outputs, *(op.value for op in self._updates)}
        last = {x: step for step in self.steps for x in step.op.operands if x not in kept}
        self._dying: dict[Step, list[SSAValue]] = {}
        for value, step in last.items():
            self._dying.setdefault(step, []).append(value)

    def run(self, inputs: Sequence[Array], watch: Watcher | None = None) -> list[Array]:
        def watched(value: SSAValue, array: Array) -> Array:
            if watch:
                watch(value, array)
            return array

        values = self.replay(inputs, self.state, watched)
        self.state = self.state | {x.state: self.value(x.value, values) for x in self._updates}
        return self.results(values)

    def replay(
        self, inputs: Sequence[Array], state: Mapping[SSAValue, Array], alter: Alteration
    ) -> dict[SSAValue, Array]:
        """From any state, with each tensor as `alter` gives it. The present state stays."""
        given = *state.items(), *zip(self.inputs, inputs, strict=True)
        values = {value: alter(value, array) for value, array in given}
        for step in self.steps:
            step.run(values)
            values |= {value: alter(value, values[value]) for value in step.op.results}
            for value in self._dying.get(step, ()):
                values.pop(value, None)
        return values

    def results(self, values: dict[SSAValue, Array]) -> list[Array]:
        return [self.value(output, values) for output in self.outputs]

    def value(self, value: SSAValue, values: dict[SSAValue, Array]) -> Array:
        return values[value] if value in values else np.asarray(graph.constant_array(value))
