"""A run in Chrome's trace event format, with one track for each engine."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..simulator import Simulation
from ..simulator.attribution import causes_of, driver_cycles, role_of
from .summary import schedule_words

DRIVER = "(driver)"
"""The track of the host's work around the program. No engine can have this name."""


class Bar(NamedTuple):
    """Something that an engine does, in cycles from the start of the inference."""

    track: str
    start: int
    end: int
    name: str
    role: str
    details: dict[str, Any]


def bars(simulation: Simulation) -> Iterator[Bar]:
    program, run = simulation.program, simulation.run
    inputs, call, outputs = driver_cycles(program)
    begin = inputs + call
    for name, start, length in (
        ("convert inputs", 0, inputs),
        ("call", inputs, call),
        ("convert outputs", begin + run.cycles, outputs),
    ):
        if length:
            yield Bar(DRIVER, start, start + length, name, "host", {"cycles": length})
    # Bars on one track must not overlap, so a step that still drains gives way to the next.
    ends, next_starts = list[int](), dict[str, int]()
    for step, start, end in reversed(run.spans):
        ends.append(min(end, next_starts.get(step.engine, end)))
        next_starts[step.engine] = start
    for span, end in zip(run.spans, reversed(ends), strict=True):
        step, role = span.step, role_of(program.machine, span.step)
        layer = program.layers[step.instruction.layer]
        details = {
            "kernel": step.kernel.name,
            "output": list(step.instruction.outputs[0].shape),
            "cycles": span.end - span.start,
            "macs": step.cost.macs,
            "causes": causes_of(program.machine, span, role),
            "bytes": dict(step.cost.traffic),
        }
        name = layer.name or layer.operator
        yield Bar(step.engine, begin + span.start, begin + end, name, role, details)


def tracks(simulation: Simulation) -> list[str]:
    """The tracks that are not empty, in the machine's order."""
    return [DRIVER] * any(driver_cycles(simulation.program)) + list(simulation.run.accounts)


def chrome_trace(simulation: Simulation) -> str:
    program = simulation.program
    threads = {track: number for number, track in enumerate(tracks(simulation), 1)}

    def label(kind: str, thread: int, **value: object) -> dict[str, Any]:
        return {"ph": "M", "name": kind, "pid": 1, "tid": thread, "args": value}

    def nanoseconds(cycles: int) -> int:
        """Readers round a start and a length apart, which could make neighbours overlap.

        Time starts at 1, as Chrome's DevTools take 0 for no time at all.
        """
        return 1 + round(cycles * 1e3 / program.machine.clock_mhz)

    events = [label("process_name", 1, name=f"{program.target} (simulated)")]
    events.append(label("process_labels", 1, labels=schedule_words(program.vendor_like)))
    for track, thread in threads.items():
        events.append(label("thread_name", thread, name=track))
        events.append(label("thread_sort_index", thread, sort_index=thread))
    events += (
        {
            "ph": "X",
            "name": bar.name,
            "cat": bar.role,
            "pid": 1,
            "tid": threads[bar.track],
            "ts": nanoseconds(bar.start) / 1e3,
            "dur": (nanoseconds(bar.end) - nanoseconds(bar.start)) / 1e3,
            "args": bar.details,
        }
        for bar in bars(simulation)
    )
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
    return f'{{"displayTimeUnit":"ns","traceEvents":[\n{lines}\n]}}\n'
