"""The instruction set.

A program is one stream of instructions. Each goes to the queue of the engine that it names, and
engines work through their queues side by side. Only waits order one engine after another.
Each engine's `Ordering` says how far its own instructions overlap.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .views import View

UnitName = str
"""A kind of work. An engine has a unit for each kind that it can do."""
BUILTIN_UNITS = ("transfer", "mac", "vector", "table", "host")
"""A target may add units of its own, under any other name."""


class Call(NamedTuple):
    """A kernel by name, with the parameters that differ from its defaults."""

    kernel: str
    parameters: tuple[tuple[str, Any], ...] = ()


class Instruction(NamedTuple):
    """One call of a kernel on views, by a unit of an engine."""

    unit: UnitName
    engine: str
    call: Call
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    layer: int
    """An index into the program's layers."""
    fetch: tuple[str, int] | None = None
    """From a format with an encoding of its own: the memory that holds the instruction's bytes, and
    their number. Fetching them takes bandwidth."""

    def at_iteration(self, iteration: int) -> "Instruction":
        unit, engine, call, inputs, outputs, layer, fetch = self
        inputs = tuple([view.at_iteration(iteration) for view in inputs])
        outputs = tuple([view.at_iteration(iteration) for view in outputs])
        return Instruction(unit, engine, call, inputs, outputs, layer, fetch)


class Wait(NamedTuple):
    """Hold `engine` until `on` has finished its instructions so far, except the last `lag`.

    Counting back from the wait, rather than from the program's start, lets one wait serve every
    iteration of a repeat. A negative lag waits for instructions later in the stream. `on` may be
    `engine` itself, which matters if that has several instructions in flight.
    """

    engine: str
    on: str
    lag: int = 0


class Repeat(NamedTuple):
    """Issue `body` `times` times, moving each view on by its step. Repeats do not nest."""

    times: int
    body: tuple[Instruction | Wait, ...]


Command = Instruction | Wait | Repeat


def unroll(commands: Iterable[Command]) -> Iterator[Instruction | Wait]:
    """The stream as the engines receive it."""
    for command in commands:
        if not isinstance(command, Repeat):
            yield command
            continue
        for iteration in range(command.times):
            for item in command.body:
                yield item if isinstance(item, Wait) else item.at_iteration(iteration)


def written_instructions(pieces: Iterable[Iterable[Command]]) -> Iterator[Instruction]:
    """Each as it is written, so a repeat's body comes once."""
    for piece in pieces:
        for command in piece:
            body = command.body if isinstance(command, Repeat) else (command,)
            yield from (item for item in body if isinstance(item, Instruction))


def unrolled_length(commands: Iterable[Command]) -> int:
    return sum(c.times * max(len(c.body), 1) if isinstance(c, Repeat) else 1 for c in commands)
