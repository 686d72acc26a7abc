"""The machine description: all that the simulator knows about a chip.

It is plain data, and travels in every ENF. Times are in cycles of the NPU's clock.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from hashlib import sha256
from typing import Any, Literal, cast, get_args

from ..support.errors import NpucError, unknown
from ..support.parsing.values import InvalidValue, Keys, convert, located, plain
from .instructions import UnitName
from .overrides import apply
from .views import DType

Device = Literal["npu", "host"]


def _check_numbers(record: Any, *positive: str) -> None:
    for item in fields(record):
        value = getattr(record, item.name)
        if type(value) not in (int, float):
            continue
        least = 1e-6 if item.name in positive else 0
        if not least <= value <= 1e15:
            expected = "positive" if least else "zero or more"
            problem = f"{item.name} is {value}; it must be {expected}, and at most 1e15"
            raise InvalidValue(problem, item.name)


def _without_defaults(value: Any) -> Any:
    if is_dataclass(value):
        given = ((item, getattr(value, item.name)) for item in fields(value))
        return {item.name: _without_defaults(x) for item, x in given if x != item.default}
    if isinstance(value, Mapping):
        return {key: _without_defaults(x) for key, x in cast("Mapping[str, Any]", value).items()}
    return float(value) if type(value) is int else value


@dataclass(frozen=True, kw_only=True)
class Memory:
    size: int
    bandwidth: float
    """Bytes a cycle, shared by all engines that use the memory at the time."""
    alignment: int = 1
    """Of each buffer."""
    elastic: bool = False
    """Whether a program may need more than `size`, and get a warning rather than an error."""
    picocoulombs_per_byte: float = 0.0
    """What its traffic draws on top of the machine's steady current."""

    def __post_init__(self) -> None:
        _check_numbers(self, "size", "bandwidth", "alignment")


@dataclass(frozen=True, kw_only=True)
class _Pipeline:
    fill: int = 0
    """Cycles from an instruction's start until data flows: issue, latency, filling the array."""
    drain: int = 0
    """Cycles from the last operand until the last result has landed."""

    def __post_init__(self) -> None:
        counts = "slices", "row_lanes", "channel_lanes", "lanes"
        _check_numbers(self, *counts, "step_cycles", "width", "burst")


@dataclass(frozen=True, kw_only=True)
class MacArray(_Pipeline):
    """Independent slices, each a grid of multipliers over an output row and output channels."""

    kind: Literal["array"] = "array"
    slices: int = 1
    row_lanes: int = 1
    channel_lanes: int = 1
    pass_cycles: float = 0.0
    """Lost each time that the grid moves on to new outputs."""
    packs_samples: bool = False
    """Whether the same row of each sample in a batch lies side by side along the lanes."""
    step_cycles: float = 1.0
    """Of one step, in which each multiplier of a grid works once."""
    lane_cycles: float = 0.0
    """Added to a step for each row lane at work, to fetch its input."""
    fetch_cycles: float = 0.0
    """A convolution stalls this long for each row of input, which a window's columns share."""
    weight_cycles: float = 0.0
    """A convolution stalls this long for each weight, once for each sample."""
    halo_cycles: float = 0.0
    """For each input byte of a window wider than a pixel, to pad it and share it among slices."""

    @property
    def multipliers(self) -> int:
        return self.slices * self.row_lanes * self.channel_lanes

    @property
    def sustained_macs(self) -> float:
        """In a cycle, with every lane at work."""
        return self.multipliers / (self.step_cycles + self.row_lanes * self.lane_cycles)


@dataclass(frozen=True, kw_only=True)
class VectorLanes(_Pipeline):
    """Lanes that work along each unbroken run of the output."""

    kind: Literal["lanes"] = "lanes"
    lanes: int
    row_cycles: float = 0.0
    """Lost at the start of each run."""


@dataclass(frozen=True, kw_only=True)
class Stream(_Pipeline):
    """A mover of bytes."""

    kind: Literal["stream"] = "stream"
    width: float
    """Bytes a cycle."""
    burst: int = 1
    """Each unbroken run costs a whole number of bursts."""


@dataclass(frozen=True, kw_only=True)
class Processor(_Pipeline):
    """A CPU."""

    kind: Literal["processor"] = "processor"
    cycles_per_mac: float
    cycles_per_operation: float


@dataclass(frozen=True, kw_only=True)
class Unit:
    """One kind of work that an engine does: what it costs, and within which limits."""

    cost: MacArray | VectorLanes | Stream | Processor
    kernels: Mapping[str, Mapping[str, int]] | None = None
    """The kernels that it implements, each with the most that a measure may be. None for all."""
    types: tuple[DType, ...] | None = None
    """The element types of the activations that it takes. None for all."""
    local_bytes: int = 0
    """Its local memory, in which it saves the input that it is about to overwrite."""
    order: Literal["rows", "planes", "unknown"] = "rows"
    """How it works through an output: along each stored row, from the lowest address up.

    With `rows` a convolution finishes all channels of a row before the next row, unless it is
    depthwise. With `planes` it finishes each channel before the next. With `unknown` no output may
    overlap an input.
    """

    def __post_init__(self) -> None:
        _check_numbers(self)


@dataclass(frozen=True, kw_only=True)
class Engine:
    """Executes its queue of instructions in order, one at a time."""

    device: Device
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    units: Mapping[str, Unit]
    fetches_from: str | None = None
    """The memory whose bandwidth the instructions' own bytes use."""

    def __post_init__(self) -> None:
        for name in self.units:
            if name not in get_args(UnitName):
                raise InvalidValue(unknown("unit", name, get_args(UnitName)), "units", name)

    @property
    def copies(self) -> bool:
        unit = self.units.get("transfer")
        return unit is None or unit.kernels is None or "copy" in unit.kernels


@dataclass(frozen=True, kw_only=True)
class Storage:
    """Where a device keeps tensors."""

    working: str
    constants: str
    spill: str | None = None
    """Takes what does not fit the working memory. Such tensors come in tile by tile."""


@dataclass(frozen=True, kw_only=True)
class Driver:
    """What the host spends on each inference, outside the program."""

    call_cycles: int = 0
    """To start the NPU and to learn that it has ended."""
    conversion_cycles: float = 0.0
    """For each byte of an input or output, between the caller's layout and the NPU's."""
    free_row: int = 0
    """If not 0, a port whose last axis is a multiple of this needs no conversion."""

    def __post_init__(self) -> None:
        _check_numbers(self)


@dataclass(frozen=True, kw_only=True)
class InstructionMemory:
    """A program in several parts stops between them, while the next is loaded."""

    size: int
    width: float
    """Bytes a cycle, when it is loaded."""
    fill: int = 0

    def __post_init__(self) -> None:
        _check_numbers(self, "size", "width")


@dataclass(frozen=True, kw_only=True)
class Power:
    volts: float
    milliamps: float
    """Throughout an inference."""

    def __post_init__(self) -> None:
        _check_numbers(self, "volts")


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How far predictions lay from measured times, each by a fit that had left it out."""

    mean_error: float
    worst_error: float
    times: int
    digest: str
    """Of the machine that was fitted. The errors hold for no other."""
    note: str = ""

    def __post_init__(self) -> None:
        _check_numbers(self)


@dataclass(frozen=True, kw_only=True)
class Machine:
    name: str
    """As it should appear in a message: `Axon`."""
    clock_mhz: float
    memories: Mapping[str, Memory]
    engines: Mapping[str, Engine]
    npu: Storage
    host: Storage
    state_memory: str
    """Holds what lasts from one run to the next."""
    driver: Driver = Driver()
    instruction_memory: InstructionMemory | None = None
    power: Power | None = None
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        _check_numbers(self, "clock_mhz")
        for name, keys in self._references():
            if name is not None and name not in self.memories:
                raise InvalidValue(unknown("memory", name, self.memories), *keys)
        if not self.workers("host", "host"):
            problem = "the machine needs a host engine that can use the host's memory"
            raise InvalidValue(problem, "engines")

    def _references(self) -> Iterator[tuple[str | None, Keys]]:
        """Each mention of a memory, with its keys."""
        yield self.state_memory, ("state_memory",)
        for device, storage in (("npu", self.npu), ("host", self.host)):
            yield from ((memory, (device, key)) for key, memory in vars(storage).items())
        for name, engine in self.engines.items():
            yield from ((memory, ("engines", name, "reads")) for memory in engine.reads)
            yield from ((memory, ("engines", name, "writes")) for memory in engine.writes)
            yield engine.fetches_from, ("engines", name, "fetches_from")

    @property
    def shares_working_memory(self) -> bool:
        """Whether the NPU and the host work in one memory, so that nothing crosses between them."""
        return self.npu.working == self.host.working

    def storage(self, device: Device) -> Storage:
        return self.npu if device == "npu" else self.host

    def workers(self, device: Device, unit: UnitName, kernel: str = "") -> list[str]:
        """The device's engines that can do such work on its working memory.

        For a `kernel`, the units that name it come before those that take any, and those before
        the units that refuse it. Only the first such group counts.
        """
        working = self.storage(device).working
        units = {
            name: engine.units[unit].kernels
            for name, engine in self.engines.items()
            if engine.device == device
            and unit in engine.units
            and working in engine.reads
            and working in engine.writes
        }
        naming = [name for name, kernels in units.items() if kernels and kernel in kernels]
        general = [name for name, kernels in units.items() if kernel and kernels is None]
        return naming or general or list(units)

    def digest(self) -> str:
        """Of all that can affect an estimate. Defaults are left out, so later fields keep it."""
        essence = _without_defaults(replace(self, name="", calibration=None))
        return sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:16]

    def reach(self, engines: Sequence[str]) -> tuple[set[str], set[str]]:
        """The memories that all of some engines read, and those that all write."""
        chosen = [self.engines[name] for name in engines]
        return (
            {memory for memory in self.memories if all(memory in e.reads for e in chosen)},
            {memory for memory in self.memories if all(memory in e.writes for e in chosen)},
        )

    def route(self, source: str, destination: str) -> list[tuple[str, str]]:
        """The fewest copies that take bytes between two memories, as (engine, memory) hops."""
        paths: list[tuple[str, list[tuple[str, str]]]] = [(source, [])]
        reached = {source}
        # The host copies only where no transfer engine can.
        movers = [n for u in ("transfer", "host") for n, e in self.engines.items() if u in e.units]
        movers.sort(key=lambda name: not self.engines[name].copies)
        for memory, path in paths:
            for name in movers:
                engine = self.engines[name]
                for landing in engine.writes if memory in engine.reads else ():
                    if landing == destination:
                        return [*path, (name, landing)]
                    if landing not in reached:
                        reached.add(landing)
                        paths.append((landing, [*path, (name, landing)]))
        raise NpucError(f"no engine of {self.name} moves data from {source} to {destination}")

    def with_overrides(self, overrides: Mapping[str, object]) -> "Machine":
        """A copy with some values changed, by dotted path: `{"memories.sram.size": 65536}`."""
        if not overrides:
            return self
        description: dict[str, Any] = plain(self)
        with located("machine"):
            apply(description, overrides)
            changed = convert(Machine, description)
        # Converting turns 2000 into 2000.0, which would change the ENF's bytes for nothing.
        return self if changed == self else changed
