"""Executing steps on byte-addressed memories."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ..isa.program import Program
from ..isa.strides import Blocked, offset
from ..isa.views import View, specs
from ..kernels import Array, Kernel, Spec
from ..support.errors import NpucError, error_context
from .faults import Fault
from .order import loop_nest
from .overwrites import OverwriteChecker, execute_in_order
from .steps import Step


class Window:
    """A view, bound to the bytes of a memory."""

    __slots__ = ("_array", "_index")

    def __init__(self, memory: Array, view: View) -> None:
        shape, strides = list(view.stored_shape), list[Any](view.strides)
        picks: dict[int, Array] = {}  # For each axis that no stride describes, where indices lie.
        if ring := view.ring:
            picks[ring.axis] = (ring.start + np.arange(view.shape[ring.axis])) % ring.slots
        for axis, stride in enumerate(view.strides):
            if isinstance(stride, Blocked):  # It becomes an axis with an element at every byte.
                picks[axis] = offset(stride, picks.get(axis, np.arange(shape[axis])))
                shape[axis], strides[axis] = shape[axis] and offset(stride, shape[axis] - 1) + 1, 1
        self._array: Array = np.ndarray(shape, view.dtype, memory, view.address, strides)
        self._index: tuple[slice | Array, ...] | None = None
        if len(picks) == 1:
            axis, indices = picks.popitem()
            self._index = (*[slice(None)] * axis, indices)
        elif picks:
            self._index = np.ix_(*(picks.get(n, np.arange(x)) for n, x in enumerate(view.shape)))

    def read(self) -> Array:
        return self._array if self._index is None else self._array[self._index]

    def write(self, values: Array) -> None:
        self._array[self._index or ...] = values


_Bound = tuple[Step, list[Window], list[Window], list[Spec]]
Watcher = Callable[[Kernel, Sequence[Array]], None]
"""Sees each step's kernel and operands before it runs."""


class Memories:
    """The contents of one machine's memories, each exactly as large as the program declares.

    A step runs as one call of its kernel, unless its unit's order could give another result. The
    hazard check rules that out, so with `checked` no step is examined again.
    """

    def __init__(
        self, program: Program, load: Sequence[Step], run: Sequence[Step], checked: bool = False
    ) -> None:
        self._program = program
        overwrites = OverwriteChecker(program.machine)
        self._in_order = {id(x) for x in (*load, *run) if not checked and overwrites.problem(x)}
        self._bytes = {f.memory: np.zeros(f.size, np.uint8) for f in program.footprints}
        self._load, self._run = ([self._bind_step(x) for x in steps] for steps in (load, run))
        self._inputs = self._bind([port.view for port in program.inputs])
        self._outputs = self._bind([port.view for port in program.outputs])
        self.reset()

    def _bind(self, views: Sequence[View]) -> list[Window]:
        return [Window(self._bytes[view.memory], view) for view in views]

    def _bind_step(self, step: Step) -> _Bound:
        inputs, outputs = step.instruction.inputs, step.instruction.outputs
        return step, self._bind(inputs), self._bind(outputs), specs(outputs)

    def reset(self) -> None:
        """Load the program afresh, which gives any state its initial value."""
        for memory, address, data in self._program.segments:
            self._bytes[memory][address : address + len(data)] = np.frombuffer(data, np.uint8)
        self._execute(self._load)

    def infer(self, inputs: Sequence[Array], watch: Watcher | None = None) -> list[Array]:
        """Run once on arrays that have the shapes and types of the program's inputs."""
        program = self._program
        for port, window, array in zip(program.inputs, self._inputs, inputs, strict=True):
            window.write(array.reshape(port.view.shape))
        self._execute(self._run, watch)
        outputs: list[Array] = []
        for port, window in zip(program.outputs, self._outputs, strict=True):
            array = window.read().copy().reshape(port.shape)
            outputs.append(trim_open_output(outputs.pop(), array) if port.sizes else array)
        return outputs

    def _execute(self, steps: Sequence[_Bound], watch: Watcher | None = None) -> None:
        with np.errstate(all="ignore"):  # Infinities and NaNs are values like any other.
            for step, inputs, outputs, output_specs in steps:
                operands = [x.read() for x in inputs]
                if watch:
                    watch(step.kernel, operands)
                try:
                    if id(step) in self._in_order:
                        self._execute_in_order(step, operands)
                        continue
                    results = step.kernel.execute(operands, output_specs)
                except NpucError:
                    with error_context(self._program.layers[step.instruction.layer].name):
                        raise
                for window, result in zip(outputs, results, strict=True):
                    window.write(result)

    def _execute_in_order(self, step: Step, operands: Sequence[Array]) -> None:
        unit, instruction = step.unit_in(self._program.machine), step.instruction
        if (nest := loop_nest(unit, step.kernel, instruction)) is None:
            raise Fault("conflict", "an output overlaps an input, in no order that is stated")
        memory = self._bytes[instruction.outputs[0].memory]
        execute_in_order(nest, unit.local_bytes, step.kernel, instruction, operands, memory)


def trim_open_output(flat: Array, sizes: Array) -> Array:
    try:
        shape = sizes[1 : 1 + sizes[0]].tolist()
        return flat.reshape(-1)[: prod(shape)].reshape(shape)
    except (IndexError, TypeError, ValueError):
        raise NpucError("an output's sizes do not fit its buffer") from None
