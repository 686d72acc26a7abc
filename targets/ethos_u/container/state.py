"""A program's state, written so that TFLite Micro initialises it. A container has no load code."""

from collections.abc import Iterable

import numpy as np

from ....dialects.tensors import Quant, Tensor
from ....frontends.tflite.writing import OperatorEntry, SubgraphEntry, TensorEntry
from ....isa.instructions import Instruction
from ....isa.views import View, packed_strides
from ....kernels.base import require
from .tensors import Tensors


class State:
    """Micro sets all bytes of a variable tensor to one value, its zero point if it is int8.

    Any other state is a resource variable. That lies outside the arena, so it is copied in at the
    start of each run and out at the end.
    """

    def __init__(self, tensors: Tensors, load: Iterable[Instruction]) -> None:
        self.tensors, self.main = tensors, tensors.main
        self.initialiser = SubgraphEntry("initialise")
        self._variables: list[tuple[int, Tensor]] = []
        self._resources: list[tuple[int, View, Tensor]] = []
        for instruction in load:
            views = *instruction.inputs, *instruction.outputs
            sets_state = instruction.call.kernel == "copy" and [
                (tensors.regions.is_constant(x), x.end - x.start == x.bytes) for x in views
            ] == [(True, True), (False, True)]
            require(sets_state, "a .tflite file has no code that runs at load time; write an .enf")
            self._add(views[1], tensors.regions.content(views[0]))

    def _add(self, view: View, data: bytes) -> None:
        byte, uniform = int(np.frombuffer(data, np.int8)[0]), len(set(data)) == 1
        tensor = Tensor(view.shape, view.dtype)
        if uniform and byte:
            shape = view.shape if view.dtype == "int8" else (len(data),)
            tensor = Tensor(shape, "int8", Quant.of(1.0, byte))
        view = view._replace(
            dtype=tensor.dtype,
            shape=tensor.shape,
            strides=packed_strides(tensor.shape, tensor.dtype),
        )
        self.tensors.written(view, number := self.tensors.add(tensor, view))
        if uniform:
            self.main.tensors[number].variable = True
            self._variables.append((number, tensor))
            return
        if not self._resources:
            self.main.call_once(1)
        name = f"state_{len(self._resources)}"
        first = self.initialiser.add(TensorEntry("", tensor.shape, tensor.dtype, data=data))
        assignment = OperatorEntry("ASSIGN_VARIABLE", [self.initialiser.handle(name), first], [])
        self.initialiser.operators.append(assignment)
        handle = self.main.handle(name)
        self.main.operators.append(OperatorEntry("READ_VARIABLE", [handle], [number]))
        self._resources.append((handle, view, tensor))

    def finish(self, ends_with_section: bool) -> None:
        """Micro frees a variable tensor after its last reader, like any other."""
        for handle, view, tensor in self._resources:
            value = self.tensors.read(view, tensor)
            self.main.operators.append(OperatorEntry("ASSIGN_VARIABLE", [handle, value], []))
        for number, tensor in () if ends_with_section else self._variables:
            self.tensors.alias(number, tensor)
