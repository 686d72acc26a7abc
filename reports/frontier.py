"""The trade between working memory and cycles, as a section of a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from .charts import PALETTE, LogPlot
from .page import Cell, figure, section, sortable, whole_number


@dataclass(frozen=True)
class Point:
    """A program that was compiled and timed."""

    peak_activation_bytes: int
    cycles: int
    cascades: int


def frontier_section(points: Sequence[Point], size: int, cycles: int) -> str:
    """`size` and `cycles` are the present program's."""
    title = "Memory against cycles"
    if not points or not size or not cycles:
        return section("frontier", title, "For the frontier, start from the model, at -O2 or -O3.")
    fastest = min(point.cycles for point in points)
    spots = [(x.peak_activation_bytes, x.cycles / fastest) for x in points]
    here = size, cycles / fastest
    xs, ys = zip(*spots, here, strict=True)
    plot = LogPlot(
        (min(xs) / 1.3, max(xs) * 1.3),
        (min(ys) / 1.05, max(ys) * 1.1),
        "working memory, bytes",
        "cycles, over the fewest",
        width=720,
        height=280,
        legend=170,
    )
    plot.line(spots, PALETTE[0])
    plot.dot(*here, 9, PALETTE[1], f"this program: {size:,} bytes, {cycles:,} cycles")
    for point, spot in zip(points, spots, strict=True):
        plot.dot(
            *spot, 4, PALETTE[0], f"{point.peak_activation_bytes:,} bytes, {point.cycles:,} cycles"
        )
    plot.legend([("the frontier", PALETTE[0]), ("this program", PALETTE[1])])
    rows = [
        [
            *map(whole_number, (x.peak_activation_bytes, x.cycles)),
            Cell(f"{x.cycles / fastest:.2f}x", x.cycles),
            whole_number(x.cascades),
        ]
        for x in points
    ]
    note = (
        "Each point is a schedule of npuc's own, simulated and run by no chip. "
        "To get one, give its bytes as --memory-limit."
    )
    table = sortable(["Working bytes", "Cycles", "Over the fewest", "Cascades"], rows)
    return section("frontier", title, note, figure(plot.svg(title)), table)
