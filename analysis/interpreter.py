"""The interpreter of `graph` and `dfg`, in which every value is a whole tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import dfg, graph
from ..dialects.loops import TIME, Loop, in_execution_order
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
    """None for a loop, and for a move or a view, which pass their operands on."""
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

    @property
    def reads(self) -> Sequence[SSAValue]:
        return self.op.operands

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


class LoopStep(Step):
    """A whole loop. Its `op` is the loop's start, and its results are those of the end."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.body = loop, list(map(_step, loop.body))
        super().__init__(
            loop.start, None, list(map(_source, loop.start.operands)), loop.end.results
        )
        self.ends = list(map(_source, loop.end.operands))
        self.inner = [*loop.start.results, *(x for step in self.body for x in step.results)]
        """The values that it computes anew in each step."""

    @property
    def reads(self) -> Sequence[SSAValue]:
        return [value for op in self.loop.ops for value in op.operands]

    def run(self, values: Values, alter: Alteration = lambda _, array: array) -> None:
        """`alter` replaces each value of each step."""
        start, given = self.loop.start, self.arguments(values)
        states, outputs = given[: start.states], list[list[Array]]()
        for time in range(start.steps):
            inputs = [*states, *(x.take(time, TIME) for x in given[start.states :])]
            values |= {x: alter(x, array) for x, array in zip(start.results, inputs, strict=True)}
            for step in self.body:
                step.run(values)
                for value in step.results:
                    values[value] = alter(value, values[value])
            ends = [values[x] if isinstance(x, SSAValue) else x for x in self.ends]
            states = ends[: start.states]
            outputs.append(ends[start.states :])
        sequences = (np.stack(arrays, TIME) for arrays in zip(*outputs, strict=True))
        values.update(zip(self.results, (*states, *sequences), strict=True))


def _step(op: Operation | Loop) -> Step:
    if isinstance(op, Loop):
        return LoopStep(op)
    kernel, operands = None, op.operands
    match op:
        case graph.ComputeOp() if type(op).invocation is not graph.ComputeOp.invocation:
            with error_context(op.layer):
                kernel, operands = op.invocation()
        case dfg.KernelOp():
            kernel = op.kernel
        case dfg.MoveOp() | dfg.ViewOp():
            pass
        case _:
            with error_context(getattr(op, "layer", "")):
                raise Uninterpretable(f"{op.name} is no graph.LayerOp with an `invocation`")
    return Step(op, kernel, list(map(_source, operands)), op.results)


def _source(value: SSAValue | Array) -> SSAValue | Array:
    """A constant's elements, or else the value as the operation that computes it has it."""
    value = dfg.definition(value) if isinstance(value, SSAValue) else value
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
        passive = InputBase | OutputBase | DataOp | UpdateBase | dfg.RegionOp | dfg.YieldOp
        ops = (op for op in model.block.walk() if not isinstance(op, passive))
        self.steps = list(map(_step, in_execution_order(model, ops)))
        kept = set(map(dfg.definition, (*self.outputs, *(op.value for op in self._updates))))
        last = {
            value: step
            for step in self.steps
            for value in map(dfg.definition, step.reads)
            if value not in kept
        }
        self._last_uses: dict[Step, list[SSAValue]] = {}
        for value, step in last.items():
            self._last_uses.setdefault(step, []).append(value)

    @staticmethod
    def of_graph(module: ModuleOp) -> "Interpreter[graph.ModelOp]":
        return Interpreter(container_of(module, graph.ModelOp))

    def run(self, inputs: Sequence[Array], watch: Watcher | None = None) -> list[Array]:
        """The outputs. `watch` is shown each input, state and result.

        It sees a value inside a loop once, with those of all steps joined along the first axis.
        """
        loops = (step for step in self.steps if isinstance(step, LoopStep))
        steps = {value: loop.loop.start.steps for loop in loops for value in loop.inner}
        seen: dict[SSAValue, list[Array]] = {}

        def watched(value: SSAValue, array: Array) -> Array:
            if watch and value not in steps:
                watch(value, array)
            elif watch:
                seen.setdefault(value, []).append(np.atleast_1d(array))
                if len(seen[value]) == steps[value]:
                    watch(value, np.concatenate(seen.pop(value)))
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
            if isinstance(step, LoopStep):
                step.run(values, alter)
            else:
                step.run(values)
            values |= {value: alter(value, values[value]) for value in step.results}
            for value in self._last_uses.get(step, ()):
                values.pop(value, None)
        return values

    def results(self, values: Values) -> list[Array]:
        return [_read(output, values) for output in self.outputs]


def _read(value: SSAValue, values: Values) -> Array:
    source = _source(value)
    return values[source] if isinstance(source, SSAValue) else source
