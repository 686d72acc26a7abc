"""Layers for a stream that names none: a layer's stripes and slices of depth are found again.

It is a guess, which changes only how reports group the work.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ....isa.views import ITEM_BYTES, View
from ....simulator import overlap
from ....support.text import dimensions
from ..chip import BRICK, ceil_div
from ..machine import TABLES
from ..operations import Conv, Operation, Weighted
from ..stream.decoding import Work
from .file import CONSTANTS

_OF_STRIPE = ("padding", "block", "blockdep", "tiles")
"""The parameters in which the parts of one layer may differ."""
_POOLS = {"max": "max_pool", "average": "average_pool"}


@dataclass(eq=False)
class Group:
    operator: str
    outputs: list[View] = field(default_factory=list[View])
    slices: dict[Hashable, int] = field(default_factory=dict[Hashable, int])
    """The depth that each set of scales serves."""

    @property
    def shape(self) -> str:
        if self.operator == "copy":
            return f"{self.outputs[0].bytes:,} bytes"
        width = max(view.shape[2] for view in self.outputs)
        depth = sum(self.slices.values()) or max(view.shape[3] for view in self.outputs)
        elements = sum(view.spec.size for view in self.outputs)
        return dimensions((ceil_div(elements, width * depth), width, depth))


def group_stream(stream: Sequence[Work]) -> list[Group]:
    """The group of each operation. A transfer joins the first operation that reads its result."""
    grouper, groups, unread = _Grouper(), dict[int, Group](), dict[int, View]()
    for number, work in enumerate(stream):
        if isinstance(work.kernel, Operation):
            groups[number] = grouper.add(work, work.kernel)
            for transfer, view in list(unread.items()):
                if any(overlap(view, other) for other in work.inputs):
                    groups[transfer] = groups[number]
                    del unread[transfer]
        else:
            unread[number] = work.outputs[0]
            grouper.transfers.append(work)
    groups |= {number: Group("copy", [view]) for number, view in unread.items()}
    return [groups[number] for number in range(len(stream))]


class _Grouper:
    def __init__(self) -> None:
        self.transfers: list[Work] = []
        self.groups: dict[Hashable, Group] = {}
        self.previous: tuple[Hashable, Work, Group] | None = None

    def add(self, work: Work, kernel: Operation) -> Group:
        """Stripes have the same settings and constants. Slices of depth follow each other."""
        (ofm,), weighted = work.outputs, isinstance(kernel, Weighted)
        parameters = tuple(x for x in kernel.parameters() if x[0] not in _OF_STRIPE)
        table = self._origin(work.inputs[-1]) if work.inputs[-1].memory == TABLES else None
        settings = kernel.name, parameters, table, ofm.dtype, ofm.shape[2], ofm.strides[1]
        scales = (self._origin(work.inputs[1]), self._origin(work.inputs[2])) if weighted else None
        group = self.groups.get((settings, scales))
        if group and not weighted and any(overlap(x, group.outputs[-1]) for x in work.inputs):
            group = None
        if not group and self.previous and self.previous[0] == settings:
            group = self.previous[2] if _follows_in_depth(work, self.previous[1]) else None
        group = self.groups[settings, scales] = group or Group(_operator(kernel))
        group.outputs.append(ofm)
        group.slices |= {scales: ofm.shape[3]} if weighted else {}
        self.previous = settings, work, group
        return group

    def _origin(self, view: View) -> tuple[str, int]:
        """Where a constant lay before a transfer brought it near."""
        for work in () if view.memory == CONSTANTS else reversed(self.transfers):
            (source,), (copy,) = work.inputs, work.outputs
            if copy.memory == view.memory and copy.start <= view.address < copy.end:
                return source.memory, source.address + view.address - copy.address
        return view.memory, view.address


def _follows_in_depth(work: Work, previous: Work) -> bool:
    (before,), registers = previous.outputs, previous.registers
    step = before.shape[3] * ITEM_BYTES[before.dtype]
    if registers.in_bricks("OFM"):
        step = before.shape[3] // BRICK * registers["OFM_STRIDE_C"]
    return step > 0 and work.outputs[0].address == before.address + step


def _operator(kernel: Operation) -> str:
    if isinstance(kernel, Weighted):
        return "conv" if isinstance(kernel, Conv) else "depthwise_conv"
    mode: str = getattr(kernel, "mode", "")
    return _POOLS.get(mode, mode)
