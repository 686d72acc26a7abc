"""Where TFLite Micro puts a file's tensors: in its arena, or among the constants."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import cast

from ....isa.program import Segment
from ....isa.tflite.schema import ModelRecord, Subgraph, TensorRecord
from ....isa.views import ITEM_BYTES, DType, View, align, packed_strides
from ....kernels.base import require
from ....support.errors import NpucError
from ..chip import ALIGNMENT

ARENA, PERSISTENT = "arena", "persistent"
"""They stand for two parts of the working memory, until the machine is known: what Micro plans, and
the variables that it keeps outside that."""
OFFLINE_PLAN = "OfflineMemoryAllocation"
COMPILED_TWICE = "Vela leaves it so when it is given a file that is compiled already"
UNPLANNED = -1
"""The offset of a tensor that Micro's own planner places."""

_Lifetime = tuple[int, float]


def packed_view(tensor: TensorRecord, address: int = 0) -> View:
    if tensor.dtype not in ITEM_BYTES or min(tensor.shape, default=0) < 0:
        raise NpucError(
            f"npuc cannot hold the tensor {tensor.name!r}, {tensor.dtype}{list(tensor.shape)}"
        )
    dtype = cast("DType", tensor.dtype)
    return View(ARENA, address, dtype, tensor.shape, packed_strides(tensor.shape, dtype))


def pack_plan(offsets: Sequence[Sequence[int]]) -> bytes:
    """The metadata for each subgraph's offsets."""
    flat = [offset for subgraph in offsets for offset in subgraph]
    return struct.pack(f"<{3 + len(flat)}i", 0, len(offsets), len(flat), *flat)


def _unpack_plan(data: memoryview | None, tensors: int) -> Sequence[int]:
    if data is None:
        return [UNPLANNED] * tensors
    words = struct.unpack_from(f"<{len(data) // 4}i", data)
    offsets = words[3 : 3 + tensors]
    if words[2:3] != (tensors,) or len(offsets) < tensors or min(offsets, default=0) < UNPLANNED:
        problem = f"its {OFFLINE_PLAN} does not give an offset for its {tensors} tensors"
        raise NpucError(f"{problem}; {COMPILED_TWICE}")
    return offsets


class Image:
    """Constants that follow each other in a memory. Equal ones are stored once."""

    def __init__(self, memory: str) -> None:
        self.memory, self.size = memory, 0
        self._addresses: dict[bytes, int] = {}

    def add(self, data: bytes, like: View) -> View:
        if data not in self._addresses:
            self._addresses[data] = self.size
            self.size += align(len(data), ALIGNMENT)
        return like._replace(memory=self.memory, address=self._addresses[data])

    def segments(self, memory: str, base: int) -> list[Segment]:
        return [Segment(memory, base + at, data) for data, at in self._addresses.items()]


class Arena:
    """The offline plan, completed as Micro's greedy planner would."""

    def __init__(self, model: ModelRecord, metadata: Mapping[str, memoryview]) -> None:
        self.subgraphs = model.subgraphs
        count = sum(len(subgraph.tensors) for subgraph in self.subgraphs)
        plan = iter(_unpack_plan(metadata.get(OFFLINE_PLAN), count))
        self.plan = [[next(plan) for _ in subgraph.tensors] for subgraph in self.subgraphs]
        self.size = self.persistent = 0
        """The bytes of `ARENA` and of `PERSISTENT`."""
        self.variables: dict[View, TensorRecord] = {}
        """The variable tensors that last from one run to the next."""
        self._views = [self._place(*x) for x in zip(self.subgraphs, self.plan, strict=True)]

    def view(self, subgraph: int, number: int, constants: Image) -> View:
        """A constant is added to `constants`."""
        tensor = self.subgraphs[subgraph].tensors[number]
        view = self._views[subgraph].get(number) or packed_view(tensor)
        if not tensor.data:
            return view
        problem = f"tensor {tensor.name!r} is {view.spec}, but has {len(tensor.data):,} bytes"
        require(view.bytes == len(tensor.data), problem)
        return constants.add(bytes(tensor.data), view)

    @property
    def state_end(self) -> int:
        """Where the last variable of the offline plan ends."""
        return _height(self.variables)

    def _place(self, subgraph: Subgraph, plan: Sequence[int]) -> dict[int, View]:
        lifetimes, tensors = _lifetimes(subgraph), subgraph.tensors
        views: dict[int, View] = {}
        waiting: dict[int, View] = {}
        for number, (first, _) in lifetimes.items():
            view, variable = packed_view(tensors[number], plan[number]), tensors[number].variable
            if plan[number] != UNPLANNED:
                views[number] = view
            elif variable:
                views[number] = view._replace(memory=PERSISTENT, address=self.persistent)
                self.persistent += align(view.bytes, ALIGNMENT)
            else:
                waiting[number] = view
            if variable and first < 0:  # Otherwise an operator gives it a value in each run.
                self.variables.setdefault(views[number], tensors[number])
        for number, view in sorted(waiting.items(), key=lambda x: (-x[1].bytes, -x[0])):
            first, last = lifetimes[number]
            live = (n for n in views if first <= lifetimes[n][1] and lifetimes[n][0] <= last)
            others = *map(views.__getitem__, live), *self.variables
            taken = (other.bounds for other in others if other.memory == ARENA)
            views[number] = view._replace(address=first_fit(view.bytes, taken))
        self.size = max(self.size, _height(views.values()))
        require(self.size < 1 << 31, f"its arena has {self.size:,} bytes; the limit is 2 GiB")
        return views


def _lifetimes(subgraph: Subgraph) -> dict[int, _Lifetime]:
    """Of the tensors that need room. One that no operator writes is live from the start, which is
    how the scratch tensor keeps Micro's planner away from what the sections leave there."""
    uses: list[tuple[Sequence[int], _Lifetime]] = [(subgraph.inputs, (-1, -1))]
    for position, operator in enumerate(subgraph.operators):
        uses += [(operator.inputs, (-1, position)), (operator.outputs, (position, position))]
    uses.append((subgraph.outputs, (len(subgraph.operators), inf)))
    found: dict[int, _Lifetime] = {}
    for numbers, (first, last) in uses:
        for number in numbers:
            found[number] = found[number][0] if number in found else first, last
    found = {n: (-1, -1) for n, x in enumerate(subgraph.tensors) if x.variable} | found
    return {
        number: lifetime
        for number, lifetime in found.items()
        if number >= 0 and not (x := subgraph.tensors[number]).data and x.dtype != "resource"
    }


def _height(views: Iterable[View]) -> int:
    return align(max((view.end for view in views if view.memory == ARENA), default=0), ALIGNMENT)


def first_fit(size: int, taken: Iterable[tuple[int, int]]) -> int:
    """The lowest aligned address at which it meets none of these starts and ends."""
    address = 0
    for start, end in sorted(taken):
        if address + size <= start:
            break
        address = max(address, align(end, ALIGNMENT))
    return address
