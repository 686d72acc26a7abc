"""A profile's spans, on two clocks that are never mixed: the wall's and the simulated one."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, count
from typing import Any, Literal, NamedTuple

from ...reports.trace import DRIVER, bars
from ...simulator import Simulation
from ..devices.names import Device
from ..devices.schedule import HOST, NPU, Booking, picoseconds
from .recording import Recorder


class Span(NamedTuple):
    """Times are in nanoseconds."""

    trace_id: int
    parent_span_id: int | None
    span_id: int
    start: float
    end: float
    cat: Literal["Runtime", "NPU"]
    name: str
    thread: str
    dram_base: None
    pe_index: int | None
    execution_index: int | None
    instruction_index: int | None
    operator_index: int | None
    dur: float
    clock: Literal["wall", "simulated"]
    layer: str
    kind: str
    """`record`, `inference`, `execution`, `run`, `operator`, `transfer` or `host`."""


COLUMNS = ["thread.id" if name == "thread" else name for name in Span._fields]


class _Step(NamedTuple):
    """In picoseconds from the start of an inference that never waits."""

    start: int
    end: int
    track: str
    kind: str
    name: str
    layer: str
    instruction: int | None
    operator: int | None


def _steps(simulation: Simulation) -> list[_Step]:
    steps: list[_Step] = []
    numbered = enumerate(simulation.run.spans)
    for bar in bars(simulation):
        times = picoseconds(simulation, bar.start), picoseconds(simulation, bar.end)
        if bar.track == DRIVER:
            steps.append(_Step(*times, "", HOST, bar.name, "", None, None))
            continue
        number, span = next(numbered)
        kind = {"host": HOST, "link": "transfer", "dma": "transfer"}.get(bar.role, "operator")
        name = bar.track if kind == "transfer" else span.step.kernel.name
        steps.append(
            _Step(*times, bar.track, kind, name, bar.name, number, span.step.instruction.layer)
        )
    return steps


def spans_of(recorder: Recorder) -> list[Span]:
    events = sorted(recorder.events, key=lambda event: event.start)
    numbers, executions = count(1 + max((event.number for event in events), default=0)), count()
    steps, spans = cache(_steps), list[Span]()
    models: dict[Simulation, int] = {}
    for event in events:
        start, end = event.start - recorder.began, event.end - recorder.began
        identity = event.trace, event.parent, event.number, start, end, "Runtime", event.name
        blank = None, None, None, None, None
        spans.append(Span(*identity, str(event.thread), *blank, end - start, "wall", "", "record"))
        if event.inference:
            simulation, booking = event.inference
            first = len(spans)
            spans += _simulated(
                event.trace, event.number, booking, steps(simulation), next(executions), numbers
            )
            # Another model may be on another runtime's clock, so it has tracks of its own.
            if model := models.setdefault(simulation, len(models)):
                spans[first:] = (
                    x._replace(thread=f"model {model}: {x.thread}") for x in spans[first:]
                )
    return spans


def spans_of_bookings(
    simulations: Mapping[Device, Simulation], bookings: Iterable[Booking]
) -> Iterator[Span]:
    """The spans of requests that are scheduled but not computed, as in `bench`."""
    steps, numbers = cache(_steps), count(1)
    for number, booking in enumerate(bookings):
        own = steps(simulations[booking.device])
        yield from _simulated(number, None, booking, own, number, numbers)


def _simulated(
    trace: int,
    cause: int | None,
    booking: Booking,
    steps: list[_Step],
    execution: int,
    numbers: Iterator[int],
) -> Iterator[Span]:
    device, pieces = booking.device, booking.pieces
    worker = f"worker {booking.worker}"

    def span(parent: int | None, step: _Step, thread: str) -> Span:
        start, end, on_host = step.start / 1e3, step.end / 1e3, step.kind in (HOST, "inference")
        return Span(
            *(trace, parent, next(numbers), start, end),
            *("Runtime" if on_host else "NPU", step.name, thread, None),
            *(None if on_host else device.pes[0], execution, step.instruction, step.operator),
            *((step.end - step.start) / 1e3, "simulated", step.layer, step.kind),
        )

    def summary(parent: int | None, kind: str, start: int, end: int, thread: str) -> Span:
        return span(parent, _Step(start, end, "", kind, kind.title(), "", None, None), thread)

    yield (whole := summary(cause, "inference", booking.start, booking.end, worker))
    if on_card := [piece for piece in pieces if piece.place != HOST]:
        end = on_card[-1].start + on_card[-1].length
        yield summary(whole.span_id, "execution", on_card[0].start, end, f"{worker} on the card")
    for place, start, length in on_card:
        if place == NPU:
            yield summary(whole.span_id, "run", start, start + length, device.name)
    # A step is cut where its request had to wait.
    offsets = [0, *accumulate(piece.length for piece in pieces)]
    for step in steps:
        parts: list[tuple[int, int]] = []
        for number in range(bisect_right(offsets, step.start) - 1, len(pieces)):
            if offsets[number] >= step.end:
                break
            shift = pieces[number].start - offsets[number]
            start = max(step.start, offsets[number]) + shift
            start = parts.pop()[0] if parts and parts[-1][1] == start else start
            parts.append((start, min(step.end, offsets[number + 1]) + shift))
        thread = {HOST: worker, "transfer": f"{worker} {step.track}"}.get(step.kind)
        for start, end in parts:
            moved = step._replace(start=start, end=end)
            yield span(whole.span_id, moved, thread or f"{device.name} {step.track}")


def _on_lanes(spans: Iterable[Span]) -> Iterator[Span]:
    """Give a thread more tracks where its spans overlap, as those of asyncio tasks do.

    A viewer takes a span that lies within another on its track for that one's child. Spans of
    wall time must come in order of their starts.
    """
    lanes = defaultdict[str, list[list[Span]]](lambda: [[]])  # Each lane is a stack of open spans.
    for span in spans:
        if span.clock != "wall":
            yield span
            continue
        stacks = lanes[span.thread]
        for stack in stacks:
            while stack and stack[-1].end <= span.start:
                stack.pop()
        if all(stacks):
            stacks.append([])
        under_parent = (
            number
            for number, stack in enumerate(stacks)
            if stack and stack[-1].span_id == span.parent_span_id and span.end <= stack[-1].end
        )
        lane = next(under_parent, stacks.index([]))
        stacks[lane].append(span)
        yield span._replace(thread=f"{span.thread} ({lane + 1})") if lane else span


def chrome_trace(spans: Iterable[Span]) -> str:
    """Each clock appears as a separate process in the trace."""
    processes = {"wall": 1, "simulated": 2}
    threads: dict[tuple[str, str], int] = {}
    events: list[dict[str, Any]] = []
    for span in _on_lanes(spans):
        if (key := (span.clock, span.thread)) not in threads:
            threads[key] = len(threads) + 1
            place = {"ph": "M", "pid": processes[span.clock], "tid": threads[key]}
            events.append({**place, "name": "process_name", "args": {"name": f"{key[0]} time"}})
            events.append({**place, "name": "thread_name", "args": {"name": span.thread}})
        # Whole nanoseconds from 1, as in the trace of `npuc estimate`.
        start, end = 1 + round(span.start), 1 + round(span.end)
        details = {"clock": span.clock, "layer": span.layer, "execution": span.execution_index}
        events.append(
            {"ph": "X", "pid": processes[span.clock], "tid": threads[key], "name": span.name}
            | {"cat": span.cat, "ts": start / 1e3, "dur": (end - start) / 1e3}
            | {"args": {key: value for key, value in details.items() if value not in (None, "")}}
        )
    return "[\n" + ",\n".join(json.dumps(x, separators=(",", ":")) for x in events) + "\n]\n"
