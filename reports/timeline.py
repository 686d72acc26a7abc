"""A run as bars over time, one row for each engine."""

from collections.abc import Iterable, Iterator

from ..simulator import Estimate, Simulation
from ..support.text import count, short_name
from .charts import PALETTE, round_ticks, text
from .page import keys, zoomable
from .trace import Bar, bars, tracks

ROLES = {
    "compute": ("computing", PALETTE[0]),
    "movement": ("moving data on the NPU", PALETTE[3]),
    "dma": ("loading and spilling", PALETTE[2]),
    "link": ("to and from the host", PALETTE[1]),
    "host": ("on the host", PALETTE[4]),
}
_ROW, AXIS = 28, 22
_FINEST = 2000
"""Bars shorter than the run divided by this are merged, which bounds the page's size."""


def timeline(simulation: Simulation, estimate: Estimate) -> str:
    rows = {track: _ROW * number for number, track in enumerate(tracks(simulation))}
    end, bottom = max(estimate.cycles, 1), _ROW * len(rows)
    clock = simulation.program.machine.clock_mhz
    shapes, roles = [time_axis(end, clock, bottom)], set[str]()
    shade = dict.fromkeys(rows, False)
    for bar in _joined(bars(simulation), end / _FINEST):
        roles.add(bar.role)
        shade[bar.track] = not shade[bar.track]
        kernel = f" ({bar.details['kernel']})" if "kernel" in bar.details else ""
        length = bar.end - bar.start
        title = f"{short_name(bar.name, 120)}{kernel}: {length:,} cycles, {length / clock:,.1f} µs"
        shapes.append(
            f'<rect x="{bar.start / end:.4%}" width="{max(length / end, 2e-4):.4%}" '
            f'y="{rows[bar.track] + 3}" height="{_ROW - 6}" fill="{ROLES[bar.role][1]}" '
            f'fill-opacity="{1 if shade[bar.track] else 0.65}"><title>{text(title)}</title></rect>'
        )
    names = "".join(
        f'<text x="82" y="{top + 18}" text-anchor="end">{text(short_name(track, 12))}</text>'
        for track, top in rows.items()
    )
    height = bottom + AXIS
    labels = f'<svg width="90" height="{height}">{names}</svg>'
    picture = f'<svg height="{height}" role="img" aria-label="Timeline">{"".join(shapes)}</svg>'
    return zoomable(labels, picture, keys(key for role, key in ROLES.items() if role in roles))


def time_axis(cycles: int, clock_mhz: float, bottom: int) -> str:
    """Grid lines and their times, for a picture whose whole width is `cycles`."""
    unit, end = "µs", cycles / clock_mhz
    if end >= 2000:
        unit, end = "ms", end / 1e3
    return "".join(
        f'<line x1="{tick / end:.3%}" x2="{tick / end:.3%}" y2="{bottom + 4}" stroke="#dde2e8"/>'
        f'<text x="{tick / end:.3%}" y="{bottom + 16}" dx="2">{tick:,.6g} {unit}</text>'
        for tick in round_ticks(end, 10)
        if tick < 0.95 * end
    )


def _joined(all_bars: Iterable[Bar], finest: float) -> Iterator[Bar]:
    open_bars: dict[str, tuple[Bar, int]] = {}
    for bar in all_bars:
        last, members = open_bars.get(bar.track, (None, 0))
        if last and bar.end - last.start < finest:
            open_bars[bar.track] = last._replace(end=bar.end), members + 1
            continue
        if last:
            yield _named(last, members)
        open_bars[bar.track] = bar, 1
    yield from (_named(*item) for item in open_bars.values())


def _named(bar: Bar, members: int) -> Bar:
    more = f"{short_name(bar.name, 80)} and {count(members - 1, 'more instruction')}"
    return bar if members == 1 else bar._replace(name=more, details={})
