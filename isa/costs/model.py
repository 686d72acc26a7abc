"""What a cost model is, and the registry of its kinds.

A machine description stores a cost model as data: the name of its kind and its parameters.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import ClassVar, NamedTuple, TypeVar

from ...kernels import Kernel, Work
from ...kernels.base import require
from ...support.errors import UsageError, unknown
from ...support.parsing.values import InvalidValue
from ...support.plugins import add_builtin, add_plugin, load_plugin, plugin_names
from ..validation import check_numbers
from ..views import View, specs


class Workload(NamedTuple):
    """One instruction, as a cost model sees it. Its cost must not depend on the addresses."""

    kernel: Kernel
    work: Work
    inputs: Sequence[View]
    outputs: Sequence[View]

    @staticmethod
    def of(kernel: Kernel, inputs: Sequence[View], outputs: Sequence[View]) -> "Workload":
        return Workload(kernel, kernel.work(specs(inputs), outputs[0].spec), inputs, outputs)

    @property
    def macs(self) -> int:
        return self.work.macs(prod(self.outputs[0].shape))

    @property
    def share_read(self) -> float:
        """The share of the inputs' bytes that is read. A slice reads only what it writes."""
        read = sum(view.bytes for view in self.inputs) if self.kernel.unit == "transfer" else 0
        return min(1, self.outputs[0].bytes / read) if read else 1


class Occupancy(NamedTuple):
    """How one size fills one dimension of a unit: `Occupancy("width 5", 5, 8, "lanes")`."""

    subject: str
    size: int
    width: int
    noun: str
    remedy: str = "Choose sizes that fill the lanes."


class Stall(NamedTuple):
    """What reports say of one cause in `Cycles.stalls`."""

    meaning: str
    """A sentence without its full stop, which reports end with the names of layers."""
    remedy: str
    """What a model's designer can do about it."""


class Cycles(NamedTuple):
    """The time that a unit computes for one instruction, if memory keeps up."""

    busy: float
    """Without the stalls."""
    useful: float
    """What `busy` would be with every lane at work."""
    stalls: Mapping[str, int] = {}
    """Further cycles in which no lane works, by cause. Profiles show these names."""
    occupancy: Sequence[Occupancy] = ()
    """Reports explain empty lanes by the worst of these."""
    traffic: Mapping[str, int] | None = None
    """Bytes by the `memory` of its views, if the unit does not move each operand just once."""


class Datapath(NamedTuple):
    """How much a unit does at once. The default is one element, and no roof for a roofline."""

    row_lanes: int = 1
    channel_lanes: int = 1
    """The pixels of a row, and the channels, that one pass of a convolution writes."""
    lanes: int = 1
    lane_bytes: int = 0
    """The elements that one pass of any other kernel writes, or the bytes if those hold more."""
    multipliers: int = 0
    sustained_macs: float = 0
    """In a cycle, with every lane at work."""


class UnknownCostKind(InvalidValue):
    """A machine names a kind whose plugin is absent."""


@dataclass(frozen=True, kw_only=True)
class CostModel:
    """A kind is a frozen dataclass that gives `kind` a default and defines `cycles`.

    Its other fields are its parameters. Its numbers must be zero or more.
    """

    fill: int = 0
    """Cycles from an instruction's start until data flows: issue, latency, filling the array."""
    drain: int = 0
    """Cycles from the last operand until the last result has landed."""
    kind: str = ""
    stall_causes: ClassVar[Mapping[str, Stall]] = {}
    """Optional. It explains the causes that `cycles` names."""

    def __post_init__(self) -> None:
        check_numbers(self)

    def cycles(self, workload: Workload) -> Cycles:
        raise NotImplementedError

    def datapath(self) -> Datapath:
        """Optional. It serves the roofline and the rules for working in place, and no timing."""
        return Datapath()

    @staticmethod
    def class_of_kind(name: str | None) -> "type[CostModel]":
        """The class that `convert` builds from a table with this `kind`."""
        if name is None:
            known = ", ".join(plugin_names("cost model"))
            raise InvalidValue(f"kind is missing; choose from {known}")
        try:
            plugin = load_plugin("cost model", name)
        except UsageError:
            problem = unknown("kind", name, plugin_names("cost model"))
            way_out = "if it is a plugin's cost model, install the plugin or give it with --load"
            raise UnknownCostKind(f"{problem} ({way_out})", "kind") from None
        kind = _checked(plugin)
        require(kind.kind == name, f"the cost model plugin {name!r} has the kind {kind.kind!r}")
        return kind


KindT = TypeVar("KindT", bound=type[CostModel])


def add_cost_model(kind: KindT) -> KindT:
    """Make machine files and programs that name this `CostModel` load. It serves as a decorator."""
    name = _checked(kind).kind
    add = add_builtin if kind.__module__.startswith("npuc.") else add_plugin
    add("cost model", name, kind)
    return kind


def _checked(kind: object) -> type[CostModel]:
    title = getattr(kind, "__name__", type(kind).__name__)
    if not (isinstance(kind, type) and issubclass(kind, CostModel)):
        raise InvalidValue(f"{title} is not a subclass of CostModel")
    decorated = "__dataclass_fields__" in vars(kind)
    require(
        decorated, f"{title} needs @dataclass(frozen=True, kw_only=True), below npuc's decorator"
    )
    name = kind.__dataclass_fields__["kind"].default
    named = isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII)
    require(named, f'{title} needs a field `kind: str = "NAME"`, of letters, digits and dashes')
    require(kind.cycles is not CostModel.cycles, f"{title} needs a method `cycles`")
    return kind
