"""Executing steps on byte-addressed memories."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..isa.program import Program
from ..isa.strides import Blocked, offset
from ..isa.views import View, specs
from ..kernels import Array, Kernel, Spec
from ..support.errors import NpucError, error_context
from . import native
from .faults import Fault
from .order import loop_nest
from .overwrites import OverwriteChecker, execute_in_order
from .steps import Step

_CACHE_LINE = 64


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


class _NumPyStep(NamedTuple):
    step: Step
    inputs: list[Window]
    outputs: list[Window]
    output_specs: list[Spec]


class _NativeRun(NamedTuple):
    """Steps that the native program runs in one call. `first` is the first one's number there."""

    steps: list[Step]
    first: int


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
        self._bytes = {f.memory: _aligned_zeros(f.size) for f in program.footprints}
        self._load, self._run = [*map(self._bind_step, load)], self._prepare(run, checked)
        self._inputs = self._bind([port.view for port in program.inputs])
        self._outputs = self._bind([port.view for port in program.outputs])
        self.reset()

    @property
    def numpy_steps(self) -> list[Step]:
        """The steps of a run that return to Python."""
        return [x.step for x in self._run if isinstance(x, _NumPyStep)]

    def _prepare(self, steps: Sequence[Step], checked: bool) -> list[_NumPyStep | _NativeRun]:
        if (kernels := native.chosen_kernels()) == native.NUMPY:
            native.warn_if_not_built()
            return [*map(self._bind_step, steps)]
        from .native.program import NativeProgram, suits_scalar_code

        # Only the hazard check shows that no step writes over the constants.
        constant = {f.memory: f.resident for f in self._program.footprints if checked}
        instructions = [step.instruction for step in steps]
        self._native = NativeProgram(instructions, self._bytes, constant, kernels)
        work: list[_NumPyStep | _NativeRun] = []
        for step, decoded in zip(steps, self._native.decoded, strict=True):
            if (
                not decoded
                or id(step) in self._in_order
                or not (decoded.vectorized or suits_scalar_code(step.instruction))
            ):
                work.append(self._bind_step(step))
            elif work and isinstance(work[-1], _NativeRun):
                work[-1].steps.append(step)
            else:
                work.append(_NativeRun([step], decoded.number))
        return work

    def _bind(self, views: Sequence[View]) -> list[Window]:
        return [Window(self._bytes[view.memory], view) for view in views]

    def _bind_step(self, step: Step) -> _NumPyStep:
        inputs, outputs = step.instruction.inputs, step.instruction.outputs
        return _NumPyStep(step, self._bind(inputs), self._bind(outputs), specs(outputs))

    def reset(self) -> None:
        """Load the program afresh, which gives any state its initial value."""
        for memory, address, data in self._program.segments:
            self._bytes[memory][address : address + len(data)] = np.frombuffer(data, np.uint8)
        for step in self._load:
            self._execute(step)

    def state(self) -> list[Array]:
        """The bytes of each memory that last from run to run. They may be written."""
        areas = self._program.footprints
        return [self._bytes[x.memory][x.resident : x.resident + x.state] for x in areas]

    def infer(self, inputs: Sequence[Array], watch: Watcher | None = None) -> list[Array]:
        """Run once on arrays that have the shapes and types of the program's inputs."""
        program = self._program
        for port, window, array in zip(program.inputs, self._inputs, inputs, strict=True):
            window.write(array.reshape(port.view.shape))
        for work in self._watched(watch) if watch else self._run:
            if isinstance(work, _NativeRun):
                self._execute_natively(work)
            else:
                self._execute(work)
        outputs: list[Array] = []
        for port, window in zip(program.outputs, self._outputs, strict=True):
            array = window.read().copy().reshape(port.shape)
            outputs.append(trim_open_output(outputs.pop(), array) if port.sizes else array)
        return outputs

    def _watched(self, watch: Watcher) -> Iterator[_NumPyStep | _NativeRun]:
        """The run a step at a time, each after `watch` has seen it."""
        for work in self._run:
            whole = isinstance(work, _NumPyStep)
            for number, step in enumerate([work.step] if whole else work.steps):
                with np.errstate(all="ignore"):
                    watch(step.kernel, [x.read() for x in self._bind(step.instruction.inputs)])
                yield work if whole else _NativeRun([step], work.first + number)

    def _execute_natively(self, work: _NativeRun) -> None:
        steps, first = work
        if (done := self._native.run(first, first + len(steps)) - first) < len(steps):
            # The failed step has written over none of its inputs, so NumPy can name the cause.
            self._execute(self._bind_step(steps[done]))
            raise AssertionError(f"only the native {steps[done].kernel.name} fails")

    def _execute(self, work: _NumPyStep) -> None:
        step, inputs, outputs, output_specs = work
        operands = [x.read() for x in inputs]
        with np.errstate(all="ignore"):  # Infinities and NaNs are values like any other.
            try:
                if id(step) in self._in_order:
                    self._execute_in_order(step, operands)
                    return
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


def _aligned_zeros(size: int) -> Array:
    """Address 0 starts a cache line, so that an aligned tensor's vectors do not straddle two."""
    data = np.zeros(size + _CACHE_LINE, np.uint8)
    return data[-data.ctypes.data % _CACHE_LINE :][:size]


def trim_open_output(flat: Array, sizes: Array) -> Array:
    try:
        shape = sizes[1 : 1 + sizes[0]].tolist()
        return flat.reshape(-1)[: prod(shape)].reshape(shape)
    except (IndexError, TypeError, ValueError):
        raise NpucError("an output's sizes do not fit its buffer") from None
