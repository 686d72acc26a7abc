"""The result of `npuc compare`, and its table."""

from dataclasses import dataclass
from pathlib import Path

from ..support.text import printable
from .tables import table


@dataclass(frozen=True)
class Measurement:
    target: str
    cycles: int
    latency_us: float
    peak_activation_bytes: int
    npu_mac_share: float
    host_ops: int


@dataclass(frozen=True)
class ModelComparison:
    model: str
    a: Measurement | None
    b: Measurement | None
    agree: bool | None
    """None if a side failed, or values were not run."""
    note: str


@dataclass(frozen=True)
class Comparison:
    models: list[ModelComparison]
    cycles_ratio: float | None
    """The geometric mean of B over A."""
    memory_ratio: float | None

    @property
    def failed(self) -> bool:
        return any(row.note for row in self.models)


def format_comparison(comparison: Comparison) -> str:
    # Cycles of unlike clocks do not compare, so times join them whenever the clocks differ.
    pairs = [(row.a, row.b) for row in comparison.models if row.a and row.b]
    timed = any(
        abs(a.cycles * b.latency_us - b.cycles * a.latency_us) > 1e-6 * a.cycles * b.latency_us
        for a, b in pairs
    )
    head = ["cycles A", "cycles B", "B/A", "memory A", "memory B", "B/A", "NPU A", "NPU B"]
    rows = [["model", *head, *["us A", "us B"] * timed, "values"]]
    names = [Path(row.model).name for row in comparison.models]
    for row, name in zip(comparison.models, names, strict=True):
        cells = [printable(name if names.count(name) == 1 else row.model)]
        for figure in ("cycles", "peak_activation_bytes"):
            old, new = (getattr(side, figure, None) for side in (row.a, row.b))
            cells += [*("-" if n is None else f"{n:,}" for n in (old, new))]
            cells.append(_ratio(new / old if old and new is not None else None))
        cells += [f"{side.npu_mac_share:.0%}" if side else "-" for side in (row.a, row.b)]
        cells += [f"{side.latency_us:,.1f}" if side else "-" for side in (row.a, row.b)] * timed
        verdicts = {True: "agree", False: "DIFFER", None: "FAILED" if row.note else "-"}
        rows.append([*cells, verdicts[row.agree]])
    if len(pairs) > 1:
        means = ["", "", _ratio(comparison.cycles_ratio), "", "", _ratio(comparison.memory_ratio)]
        rows.append(["geometric mean", *means, *[""] * (len(rows[0]) - 7)])
    notes = [printable(f"{row.model}: {row.note}") for row in comparison.models if row.note]
    return "".join(f"{line}\n" for line in (*table(rows, 1), *notes))


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3f}"
