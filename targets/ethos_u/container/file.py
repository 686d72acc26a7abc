"""An opened container: its operators, where its tensors lie, and its decoded sections."""

from functools import cached_property
from typing import NamedTuple

from ....isa.tflite.schema import OperatorRecord, read_metadata, read_schema
from ....isa.views import View
from ....kernels.base import require
from ....support.errors import NpucError, error_context
from ..chip import CHIPS, Chip
from ..stream.decoding import Region, Work, decode_stream
from .arena import Arena, Image
from .description import Description
from .format import DESCRIPTION, OPERATOR

CONSTANTS = "constants"
"""Stands for the memory of the NPU's constants, until the machine is known."""
OPTIONS = bytes((1, 4, 1))
"""The custom options of a section: the number 1, as a FlexBuffer."""
REGIONS = 8
"""The base addresses that the chip has."""


class Section(NamedTuple):
    """An `ethos-u` operator."""

    position: int
    """Among the operators."""
    payload: memoryview
    tensors: tuple[int, ...]
    """The tensor at each base address."""
    regions: tuple[Region, ...]

    @property
    def title(self) -> str:
        return f"operator {self.position} ({OPERATOR})"


class Container:
    """Its views lie in the memories `ARENA`, `PERSISTENT` and `CONSTANTS`."""

    def __init__(self, data: bytes) -> None:
        self.data, self.model, metadata = data, read_schema(data), read_metadata(data)
        self.main = self.model.subgraphs[0]
        nested = any(map(is_section, (x for g in self.model.subgraphs[1:] for x in g.operators)))
        require(not nested, f"npuc runs an {OPERATOR} operator only in the first subgraph")
        self.arena, self.constants = Arena(self.model, metadata), Image(CONSTANTS)
        entry = metadata.get(DESCRIPTION)
        self.description = None if entry is None else Description.unpack(bytes(entry))
        self.sections = {
            position: self._section(position, operator)
            for position, operator in enumerate(self.main.operators)
            if is_section(operator)
        }

    def _section(self, position: int, operator: OperatorRecord) -> Section:
        """TFLite Micro gives the driver each input after the payload, and then each output."""
        with error_context(f"operator {position} ({OPERATOR})"):
            require(operator.inputs and min(operator.inputs) >= 0, "an input is missing")
            if not (payload := self.main.tensors[operator.inputs[0]].data):
                raise NpucError("its first input holds no command stream")
            tensors = (*operator.inputs[1:], *operator.outputs)[:REGIONS]
            views = map(self.view, tensors)
            regions = (Region(x.memory, x.address, x.bytes, x.memory != CONSTANTS) for x in views)
            return Section(position, payload, tensors, tuple(regions))

    def view(self, number: int) -> View:
        """Of a tensor of the first subgraph."""
        return self.arena.view(0, number, self.constants)

    @cached_property
    def streams(self) -> dict[int, tuple[Chip, list[Work]]]:
        """By the position of the section. Each starts with no register set."""
        streams: dict[int, tuple[Chip, list[Work]]] = {}
        for position, section in self.sections.items():
            with error_context(section.title):
                streams[position] = decode_stream(bytes(section.payload), section.regions)
        return streams

    @cached_property
    def chip(self) -> Chip:
        chips = {chip for chip, _ in self.streams.values()}
        if self.description:
            chips.add(CHIPS[self.description.macs])
        require(len(chips) == 1, "its parts were compiled for different chips")
        return chips.pop()


def is_section(operator: OperatorRecord) -> bool:
    return operator.name == OPERATOR
