"""The tensors of a container that is being written, and their places in the arena.

Sections and operators meet through addresses, so a tensor is only a name for some bytes. The names
matter to TFLite Micro's planner, which puts its own buffers wherever no tensor is live. The scratch
tensor covers the whole arena up to the last section. After that, each byte that is still needed
must belong to a tensor that a later operator reads, or to an output.
"""

from typing import NamedTuple

import numpy as np

from ....dialects.tensors import Tensor
from ....frontends.tflite.writing import OperatorEntry, SubgraphEntry, TensorEntry
from ....isa.disassembler import describe_view
from ....isa.views import View, packed_strides
from ....kernels.base import require
from ....planning.layouts import same_layout
from ..chip import ALIGNMENT
from .arena import UNPLANNED
from .regions import Regions


class _Write(NamedTuple):
    start: int
    end: int
    tensor: int | None
    """None for a section's, which gets a tensor only if the CPU or the caller reads it."""
    section: OperatorEntry | None = None


class Tensors:
    def __init__(self, regions: Regions) -> None:
        self.regions, self.main = regions, SubgraphEntry("main")
        self.offsets: dict[int, int] = {}
        self._writes: list[_Write] = []
        """The latest to each part of the arena."""
        self._unwritten: set[int] = set()
        """The tensors that are no operator's output."""

    def plan(self) -> list[int]:
        return [self.offsets.get(number, UNPLANNED) for number in range(len(self.main.tensors))]

    def add(self, tensor: Tensor, view: View | None = None, data: bytes = b"") -> int:
        """Without a view or data, Micro places it."""
        number = self.main.add(TensorEntry("", tensor.shape, tensor.dtype, tensor.quant, data))
        if view:
            self.place(number, view)
        return number

    def place(self, number: int, view: View) -> None:
        _require_packed(view)
        self.offsets[number] = self.regions.arena_offset(view)

    def written(self, view: View, number: int) -> None:
        """The CPU or the caller has written this tensor."""
        self._record(_Write(*view.bounds, number))

    def section_writes(self, section: OperatorEntry, view: View) -> None:
        self._record(_Write(*view.bounds, None, section))

    def section_reads(self, section: OperatorEntry, view: View) -> None:
        """The driver takes the first inputs for base addresses, so each must be aligned."""
        for number in (x.tensor for x in self._overlapping(view) if x.tensor is not None):
            if number not in section.inputs and self.offsets[number] % ALIGNMENT == 0:
                section.inputs = [*section.inputs, number]

    def read(self, view: View, tensor: Tensor) -> int:
        """A tensor that holds what lies in the view now."""
        if self.regions.is_constant(view):
            _require_packed(view)
            return self.add(tensor, data=self.regions.content(view))
        writes = self._overlapping(view)
        if len(writes) == 1 and writes[0][:2] == view.bounds and writes[0].tensor is not None:
            entry = self.main.tensors[known := writes[0].tensor]
            if entry.dtype == tensor.dtype:
                same = (entry.shape, entry.quant) == (tensor.shape, tensor.quant)
                return known if same else self.alias(known, tensor)
        number = self.add(tensor, view)
        sections = [write.section for write in writes if write.section]
        if sections and self.offsets[number] % ALIGNMENT == 0:
            sections[-1].outputs = [*sections[-1].outputs, number]
            self.written(view, number)
        else:
            self._unwritten.add(number)
        return number

    def output(self, view: View, tensor: Tensor) -> int:
        """A tensor of its own for an output of the model.

        Micro keeps what no operator writes from the start if an operator reads it, and otherwise
        only from the end.
        """
        number = self.read(view, tensor)
        entry, ports = self.main.tensors[number], (*self.main.inputs, *self.main.outputs)
        shared = number in ports or number in self._unwritten or entry.data or entry.variable
        return self.alias(number, tensor) if shared else number

    def alias(self, number: int, tensor: Tensor) -> int:
        """By a reshape in place, which Micro skips. That of a constant is a copy."""
        sizes = np.array(tensor.shape, np.int32)
        shape = self.add(Tensor(sizes.shape, "int32"), data=sizes.tobytes())
        result = self.add(tensor)
        self.main.operators.append(OperatorEntry("RESHAPE", [number, shape], [result]))
        if number in self.offsets:
            self.offsets[result] = self.offsets[number]
        return result

    def _overlapping(self, view: View) -> list[_Write]:
        start, end = view.bounds
        return [write for write in self._writes if write.start < end and start < write.end]

    def _record(self, new: _Write) -> None:
        apart = (x for x in self._writes if x.end <= new.start or new.end <= x.start)
        self._writes = [*apart, new]


def _require_packed(view: View) -> None:
    packed = same_layout(view.shape, view.strides, packed_strides(view.shape, view.dtype))
    require(packed and not view.ring, f"a TFLite tensor has no gaps, unlike {describe_view(view)}")
