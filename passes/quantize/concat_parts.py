"""Tracks which operand of a concatenation each element of later tensors comes from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Array, Spec
from ...kernels.movement import Pad
from ...support.errors import NpucError
from .ranges import REARRANGING

Pooling = graph.PoolOp | graph.ResizeOp | graph.MeanOp | graph.ReduceOp
_Multiplying = graph.WeightedOp | graph.MatMulOp | graph.LstmOp
_Summing = _Multiplying | graph.MeanOp | graph.AveragePoolOp | graph.NormalizeOp
_GAP = 16
"""Channels this far apart in size, with none between them, hold different quantities."""
_DEAD = 1e-5
"""A channel below this share of the largest holds nothing."""


def head_tensors(model: graph.ModelOp) -> set[SSAValue]:
    """The model's head: its outputs, and the tensors back to the last layers that accumulate."""
    found = [op.value for op in ops_of(model, graph.OutputOp)]
    known = set(found)
    for producer in (value.owner for value in found):
        if isinstance(producer, graph.ComputeOp) and not isinstance(producer, _Summing):
            found += [x for x in producer.operands if x not in known]
            known.update(producer.operands)
    return known


class Part(NamedTuple):
    source: SSAValue
    channels: str = ""
    """The source's channels that it holds, such as `[4:12]`. Empty for all."""
    share: float = 1.0
    """The fraction of the source's range that it spans."""
    inner: "Part | None" = None
    """The part of the source that it holds, if it is not the whole source."""

    def name(self, names: Mapping[SSAValue, str]) -> str:
        """The part is named after the layer that computed it."""
        value = self.source
        while isinstance(producer := value.owner, REARRANGING):
            value = producer.input
        inner = f" from {self.inner.name(names)}" if self.inner else ""
        return names.get(value, "constant") + self.channels + inner


class Parts:
    """A part is an operand of a concatenation, and keeps its number in all that follows from it."""

    def __init__(self, model: graph.ModelOp) -> None:
        self.by_number: dict[int, Part] = {}
        """The parts, numbered from 1. Padding has the number 0, and is no part."""
        self.labels: dict[SSAValue, Array] = {}
        """For each tensor that holds parts, the number of each element's part."""
        self.carried: dict[graph.LayerOp, Sequence[SSAValue]] = {}
        """The operands from which each such tensor's operator takes its parts, in model order."""
        self.renumbered: dict[tuple[graph.LayerOp, SSAValue], dict[int, int]] = {}
        """For an operand of a join: new numbers for the parts that another operand has too."""
        self._numbers: dict[SSAValue, int] = {}
        self._indices: dict[SSAValue, Array] = {}
        self._head = head_tensors(model)
        for op in ops_of(model, graph.LayerOp):
            if op.tensor.dtype == "float32" and (found := self._follow(op)):
                self.carried[op], self.labels[op.result] = found

    def labels_of(self, value: SSAValue) -> Array:
        """The part number of each element. A tensor without parts counts as one part."""
        if value in self.labels:
            return self.labels[value]
        if value not in self._numbers:
            self._numbers[value] = self._add(Part(value))
        return np.broadcast_to(np.int32(self._numbers[value]), tensor_of(value).shape)

    def within(self, value: SSAValue) -> list[int]:
        present = np.flatnonzero(np.bincount(self.labels_of(value).reshape(-1)))
        return [number for number in present.tolist() if number]

    @staticmethod
    def moves(op: graph.LayerOp) -> Sequence[SSAValue]:
        """The operands whose elements an operator only rearranges."""
        if isinstance(op, graph.SelectOp) and isinstance(op.condition.owner, graph.ConstantOp):
            return op.chosen, op.other
        return op.data if isinstance(op, graph.MovementOp) else ()

    def _add(self, part: Part) -> int:
        self.by_number[number := len(self.by_number) + 1] = part
        return number

    def _follow(self, op: graph.LayerOp) -> tuple[Sequence[SSAValue], Array] | None:
        joined = [x for x in op.operands if x in self.labels]
        if data := self.moves(op):
            return (data, self._moved(op, data)) if joined or len(data) > 1 else None
        whole = [x for x in joined if tensor_of(x).shape == op.tensor.shape]
        if whole and isinstance(op, graph.ElementwiseOp):
            return whole, self.labels[whole[0]]
        if joined and isinstance(op, Pooling):
            labels = first = self.labels[op.input]
            for axis in op.axes if isinstance(op, graph.AxesOp) else (1, 2):
                first = first.take([0], axis)
            if (labels == first).all():
                return joined, np.broadcast_to(first, op.tensor.shape)
        return self._by_channel(op)

    def _moved(self, op: graph.LayerOp, data: Sequence[SSAValue]) -> Array:
        kernel, operands = op.invocation()
        held = {x: self.within(x) for x in data}
        holders = Counter(number for numbers in held.values() for number in numbers)
        labels = {x: self.labels_of(x) for x in data}
        for x, numbers in held.items():
            # Boxes and scores may both come from the same layers, and must not become one part.
            fresh = self.renumbered[op, x] = {
                n: self._add(Part(x, inner=self.by_number[n] if len(numbers) > 1 else None))
                for n in numbers
                if holders[n] > 1
            }
            if fresh:
                table = np.arange(len(self.by_number) + 1, dtype=np.int32)
                table[list(fresh)] = list(fresh.values())
                labels[x] = table[labels[x]]
        arrays = [labels[x] for x in data]
        others = [x if isinstance(x, np.ndarray) else self._index(x) for x in operands[len(data) :]]
        kernel = replace(kernel, value=0) if isinstance(kernel, Pad) else kernel
        specs = [Spec(op.tensor.shape, "int32")]
        try:
            (moved,) = kernel.execute([*arrays, *others], specs)
        except NpucError:  # Indices that a real run would keep in range.
            (moved,) = kernel.execute([*arrays, *map(np.zeros_like, others)], specs)
        return np.asarray(moved, np.int32)

    def _index(self, value: SSAValue) -> Array:
        """The value of an index operand. An index that depends on data is taken to be 0."""
        if (array := graph.constant_array(value)) is not None:
            return array
        if value not in self._indices:
            op, array = value.owner, np.zeros(*tensor_of(value).spec)
            if isinstance(op, graph.LayerOp) and not op.x.dtype.startswith("float"):
                with suppress(NpucError):
                    (array,) = op.evaluate([self._index(x) for x in op.operands])
            self._indices[value] = array
        return self._indices[value]

    def _by_channel(self, op: graph.LayerOp) -> tuple[Sequence[SSAValue], Array] | None:
        """`y * [640, 640, 640, 640, 1, 1]` holds boxes and scores, as if they had been joined."""
        sizes = _channel_sizes(op) if op.result in self._head else None
        if sizes is None or not np.isfinite(sizes).all():
            return None
        live = sizes > sizes.max() * _DEAD
        ordered = np.unique(sizes[live])
        edges = ordered[1:][ordered[1:] / _GAP >= ordered[:-1]]
        if not len(edges):
            return None
        groups, labels = np.searchsorted(edges, sizes, "right"), np.zeros(sizes.shape, np.int32)
        for members in (live & (groups == group) for group in range(len(edges) + 1)):
            first, last = np.flatnonzero(members)[[0, -1]]
            whole = last - first + 1 == members.sum()
            channels = f"[{first}:{last + 1}]" if whole else f"[{first},...,{last}]"
            share = float(sizes[members].max() / sizes.max())
            labels[members] = self._add(Part(op.result, channels, share))
        return (), np.broadcast_to(labels, op.tensor.shape)


def _channel_sizes(op: graph.LayerOp) -> Array | None:
    """How large an operator's constants make each channel of its result."""
    arrays = [x for x in map(graph.constant_array, op.operands) if x is not None]
    if isinstance(op, graph.MulOp) and arrays and max(arrays[0].shape, default=0) == arrays[0].size:
        return np.abs(arrays[0])
    if isinstance(op, graph.WeightedOp) and len(arrays) == 2:
        filters, bias = np.moveaxis(arrays[0], op.CHANNEL_AXIS, 0), arrays[1]
        return np.linalg.norm(filters.reshape(len(bias), -1).astype(np.float64), axis=1) + abs(bias)
    return None
