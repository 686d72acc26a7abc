"""Event-driven timing.

A step fills, then streams, then drains. While it streams, it asks each memory for its bytes at an
even pace over its busy cycles; a memory that is asked for more than its bandwidth shares that out
fairly. Streaming ends when the busy cycles have passed and all bytes have moved.

An engine starts its next step once the last one has finished streaming, fewer than `in_flight` are
draining, and the step's waits are met. An engine's steps end in order.

All of it is integer arithmetic, so jumping from event to event gives exactly the cycles that
stepping through each one would.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..isa.machine import Machine
from .faults import Fault
from .steps import Step

QUANTA_PER_BYTE = 256
"""Bandwidth is shared in these units, as some memories give less than a byte a cycle."""


class Span(NamedTuple):
    step: Step
    start: int
    end: int


class Timeline(NamedTuple):
    cycles: int
    spans: list[Span]
    """In order of start, so each comes after every step that it waited for."""
    accounts: dict[str, Counter[str]]
    """Each engine's cycles by cause: `useful`, `lanes`, the cost models' stalls, `fill`,
    `drain`, `bandwidth:MEMORY`, `wait:ENGINE`, `program` and `idle`. They add up to `cycles`."""


@dataclass(slots=True)
class _Flow:
    """A streaming step's traffic with one memory, in quanta and in quanta a cycle."""

    memory: str
    left: int
    demand: int
    rate: int = 0


@dataclass(slots=True)
class _Engine:
    in_flight: int
    queue: deque[Step] = field(default_factory=deque[Step])
    account: Counter[str] = field(default_factory=Counter[str])
    done: int = 0
    step: Step | None = None
    """The step that is filling or streaming."""
    phase: str = "idle"
    """`fill` or `stream` while there is a step, and otherwise why there is none."""
    until: int = 0
    """When the phase ends, or for `stream` when the busy cycles do."""
    flows: list[_Flow] = field(default_factory=list[_Flow])
    span: int = 0
    draining: deque[tuple[int, int]] = field(default_factory=deque[tuple[int, int]])
    """For each step that has streamed and not ended, when it has drained and its span's number."""


def simulate_timing(machine: Machine, steps: Sequence[Step]) -> Timeline:
    engines = {name: _Engine(x.ordering.in_flight) for name, x in machine.engines.items()}
    parts: deque[list[Step]] = deque()
    for step in steps:
        parts += [[]] * (not parts or step.pause > 0)
        parts[-1].append(step)
    names = {step.engine for step in steps}
    used = [engine for name, engine in engines.items() if name in names]
    supply = {
        name: max(1, round(memory.bandwidth * QUANTA_PER_BYTE))
        for name, memory in machine.memories.items()
    }
    spans: list[Span] = []
    running: list[_Engine] = []
    now = 0
    while True:
        for engine in running:
            _change_phase(engine, now, spans)
        for engine in used:
            if engine.step is None and engine.queue and len(engine.draining) < engine.in_flight:
                _start(engine, engines, now, spans)
        running = [engine for engine in used if engine.step is not None or engine.draining]
        if not running and parts and not any(engine.queue for engine in used):
            now += (pause := parts[0][0].pause)
            for engine in used:
                engine.account["program"] += pause
            for step in parts.popleft():
                engines[step.engine].queue.append(step)
            continue
        if not running:
            break
        flows = [flow for engine in running for flow in engine.flows]
        _share(flows, supply)
        elapsed = min(
            [engine.until - now for engine in running if engine.until > now]
            + [engine.draining[0][0] - now for engine in running if engine.draining]
            + [-(-flow.left // flow.rate) for flow in flows if flow.rate]
        )
        for engine in used:
            _advance(engine, now, elapsed)
        now += elapsed
    if stuck := [engine for engine in used if engine.queue]:
        raise Fault("deadlock", "; ".join(_describe_block(engine, engines) for engine in stuck))
    return Timeline(now, spans, {n: +e.account for n, e in engines.items() if e.done})


def _change_phase(engine: _Engine, now: int, spans: list[Span]) -> None:
    while (step := engine.step) is not None and engine.until <= now and not engine.flows:
        cost = step.cost
        if engine.phase == "fill":
            engine.phase, engine.until = "stream", now + cost.busy
            for memory, size in cost.traffic:
                quanta = size * QUANTA_PER_BYTE
                engine.flows.append(_Flow(memory, quanta, -(-quanta // cost.busy)))
            for cause, cycles in cost.causes.items():
                engine.account[cause] += cycles
        else:
            engine.draining.append((now + cost.drain, engine.span))
            engine.step, engine.phase = None, "idle"
    while engine.draining and engine.draining[0][0] <= now:
        number = engine.draining.popleft()[1]
        spans[number] = Span(spans[number].step, spans[number].start, now)
        engine.done += 1


def _blocker(engine: _Engine, engines: dict[str, _Engine]) -> tuple[str, int] | None:
    """The first unmet wait of the engine's next step."""
    for wait in engine.queue[0].waits:
        if engines[wait[0]].done < wait[1]:
            return wait
    return None


def _start(engine: _Engine, engines: dict[str, _Engine], now: int, spans: list[Span]) -> None:
    if blocker := _blocker(engine, engines):
        engine.phase = f"wait:{blocker[0]}"
        return
    engine.step = step = engine.queue.popleft()
    engine.phase, engine.until, engine.span = "fill", now + step.cost.fill, len(spans)
    spans.append(Span(step, now, now))
    _change_phase(engine, now, spans)


def _share(flows: list[_Flow], supply: dict[str, int]) -> None:
    """Max-min fairness: small demands are met in full, and the others split what is left."""
    asked: dict[str, int] = {}
    for flow in flows:
        flow.rate = flow.demand
        asked[flow.memory] = asked.get(flow.memory, 0) + flow.demand
    for memory, total in asked.items():
        if total > (left := supply[memory]):
            rivals = sorted((x for x in flows if x.memory == memory), key=lambda x: x.demand)
            for served, flow in enumerate(rivals):
                flow.rate = min(flow.demand, left // (len(rivals) - served))
                left -= flow.rate


def _advance(engine: _Engine, now: int, elapsed: int) -> None:
    if engine.phase != "stream":
        engine.account["drain" if engine.draining and not engine.step else engine.phase] += elapsed
        return
    if engine.until <= now:
        slowest = max(engine.flows, key=lambda flow: flow.left / (flow.rate or 1e-9))
        engine.account[f"bandwidth:{slowest.memory}"] += elapsed
    for flow in engine.flows:
        flow.left -= flow.rate * elapsed
    engine.flows = [flow for flow in engine.flows if flow.left > 0]


def _describe_block(engine: _Engine, engines: dict[str, _Engine]) -> str:
    step = engine.queue[0]
    on, count = _blocker(engine, engines) or ("", 0)
    return f"{step.engine} #{step.position} waits for {on} #{count - 1}, which never ends"
