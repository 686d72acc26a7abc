"""What `npuc bench` finds. Each time says whether it is simulated or the wall's."""

from dataclasses import dataclass

from ..support.text import count, printable
from .tables import table


@dataclass(frozen=True)
class Simulated:
    queries: int
    duration_s: float
    queries_per_s: float
    samples_per_s: float
    latency_us: dict[str, float]
    """`min`, `mean`, `p50`, `p95`, `p99`, `p99.9` and `max`, from each query's arrival."""
    busy: dict[str, float]
    """The share of the time in which each device, each link and the average worker were taken."""
    accuracy: str


@dataclass(frozen=True)
class Wall:
    """The simulator's own speed on this computer, which says nothing of the chip."""

    load_s: float
    queries: int
    queries_per_s: float | None


@dataclass(frozen=True)
class Reference:
    samples_per_s: float
    error: float


@dataclass(frozen=True)
class Bench:
    workload: str
    devices: list[str]
    targets: list[str]
    batch_size: int
    workers: int
    simulated: Simulated
    wall: Wall
    reference: Reference | None


@dataclass(frozen=True)
class Arrangement:
    device: str
    batch_size: int
    workers: int | None = None
    limited_by: str = ""
    simulated_latency_us: float | None = None
    """Of a lone query."""
    simulated_samples_per_s: float | None = None
    simulated_p99_us: float | None = None
    """At that throughput."""
    failure: str = ""


@dataclass(frozen=True)
class Sweep:
    arrangements: list[Arrangement]
    for_latency: Arrangement
    for_throughput: Arrangement | None
    """None if none is within the limit on latency."""
    accuracy: str
    missing_card: str | None
    """The family of its devices, if `NPUC_CARDS` has no such card."""


def limit_of(simulated: Simulated) -> str:
    """What holds the throughput back. Workers are always taken while they wait for the rest."""
    name = max(simulated.busy.keys() - {"workers"}, key=simulated.busy.__getitem__, default="")
    if name and simulated.busy[name] > 0.9:
        return "the link" if " of " in name else "the NPU"
    return "the workers" if simulated.busy["workers"] > 0.9 else "the load"


def format_bench(bench: Bench) -> str:
    simulated, wall = bench.simulated, bench.wall
    samples = f"{simulated.samples_per_s:,.1f} samples a second"
    rows = [
        ["queries", f"{simulated.queries:,} in {simulated.duration_s:,.4g} s"],
        ["throughput", f"{samples} ({simulated.queries_per_s:,.1f} queries)"],
        ["latency, us", ", ".join(f"{k} {x:,.1f}" for k, x in simulated.latency_us.items())],
        ["busy", ", ".join(f"{name} {share:.0%}" for name, share in simulated.busy.items())],
        ["limited by", limit_of(simulated)],
        ["error", simulated.accuracy],
    ]
    if given := bench.reference:
        beside = f"{given.samples_per_s:,g} samples a second; the simulation is {given.error:+.1%}"
        rows.insert(2, ["reference", beside])
    speeds = [["load", f"{wall.load_s:,.2f} s, with any compiling"]]
    if wall.queries_per_s is not None:
        speeds.append(
            ["values", f"{wall.queries_per_s:,.1f} queries a second, over {wall.queries}"]
        )
    lines = [f"  {line}" for line in table(rows + speeds, 2)]
    where = f"{', '.join(bench.devices)} ({', '.join(bench.targets)})"
    return (
        "\n".join(
            [
                f"{bench.workload} workload on {where}, batch {bench.batch_size}, "
                f"{count(bench.workers, 'worker')}",
                "simulated time, on the chip",
                *lines[: len(rows)],
                "wall time, of the simulator on this computer",
                *lines[len(rows) :],
            ]
        )
        + "\n"
    )


def format_sweep(sweep: Sweep) -> str:
    rows = [
        [
            "device",
            "limited by",
            "batch",
            "workers",
            "alone, us",
            "samples a second",
            "p99 at that rate, us",
        ]
    ]
    failures: list[str] = []
    for row in sweep.arrangements:
        figures = row.simulated_latency_us, row.simulated_samples_per_s, row.simulated_p99_us
        cells = ("-" if figure is None else f"{figure:,.1f}" for figure in figures)
        rows.append(
            [row.device, row.limited_by, str(row.batch_size), str(row.workers or "-"), *cells]
        )
        if row.failure:
            failures.append(printable(f"{row.device} at batch {row.batch_size}: {row.failure}"))

    def flags(choice: Arrangement | None) -> str:
        if choice is None:
            return "none is within the limit"
        card = f", with NPUC_CARDS={sweep.missing_card}" if sweep.missing_card else ""
        return f"--devices '{choice.device}' --batch {choice.batch_size}{card}"

    lines = [
        "simulated time, on one card",
        *table(rows, 2),
        *failures,
        f"error: {sweep.accuracy}",
        f"for latency: {flags(sweep.for_latency)}",
        f"for throughput: {flags(sweep.for_throughput)}",
    ]
    return "\n".join(lines) + "\n"
