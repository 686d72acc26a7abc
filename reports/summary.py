"""An estimate as a few lines of text."""

from ..simulator import Estimate, Simulation
from ..simulator.figures import LayerFigures
from ..support.text import count, printable, short_name, shorten
from .advice import advise
from .tables import table

_LISTED = 10
_ADVISED = 5


def latency_line(estimate: Estimate) -> str:
    return f"{estimate.cycles:,} cycles, {estimate.latency_us:,.1f} us on {estimate.target}"


def costliest(estimate: Estimate, most: int) -> list[LayerFigures]:
    return sorted((x for x in estimate.layers if x.cycles), key=lambda x: -x.cycles)[:most]


def summarise(simulation: Simulation, estimate: Estimate) -> str:
    share = f"{estimate.npu_mac_share:.1%} on the NPU"
    energy = [] if estimate.energy_uj is None else [["energy", f"{estimate.energy_uj:,.1f} uJ"]]
    lines = table(
        [
            ["latency", f"{latency_line(estimate)} (simulated)"],
            ["of which", f"NPU {estimate.npu_us:,.1f} us, "
             f"transfers {estimate.transfer_us:,.1f} us, host {estimate.host_us:,.1f} us"],
            ["error", estimate.accuracy.statement],
            ["cold run", f"{estimate.cold_cycles:,} cycles, {estimate.cold_latency_us:,.1f} us"],
            *energy,
            ["MACs", f"{estimate.macs:,}, {share}"],
            ["working memory", count(estimate.peak_activation_bytes, "byte")],
            ["constants", count(estimate.constant_bytes, "byte")],
            ["commands", f"{count(estimate.command_bytes, 'byte')}, "
             f"issuing {count(estimate.instructions, 'instruction')}"],
        ],
        numeric_from=2,
    )  # fmt: skip
    lines += _layer_lines(estimate)
    memories = [
        [name, *(f"{n:,}" for n in (m.resident_bytes, m.state_bytes, m.working_bytes, m.capacity))]
        for name, m in estimate.memories.items()
    ]
    lines += ["", *table([["memory", "resident", "state", "working", "capacity"], *memories], 1)]
    engines = [
        [name, ", ".join(_shares(account, estimate.cycles))]
        for name, account in estimate.engines.items()
    ]
    lines += ["", *table([["engine", "its cycles, by cause"], *engines], 2)]
    fallbacks = [layer for layer in estimate.layers if layer.reason]
    if fallbacks:
        lines += ["", f"{count(len(fallbacks), 'layer')} on the host:"]
        lines += [f"  {shorten(x.name, 200)}: {x.reason}" for x in fallbacks[:_LISTED]]
    if len(fallbacks) > _LISTED:
        lines.append(f"  and {len(fallbacks) - _LISTED} more, which --json lists")
    if advice := advise(simulation, estimate)[:_ADVISED]:
        lines += ["", "advice, with the share of the time at stake:"]
        lines += [f"{x.cycles / estimate.cycles:5.0%}  {x.finding} {x.remedy}" for x in advice]
    return "".join(f"{printable(line)}\n" for line in lines)


def _layer_lines(estimate: Estimate) -> list[str]:
    layers = costliest(estimate, _LISTED)
    rows = [
        [
            *(printable(short_name(x.name, 36)), printable(shorten(x.operator, 16))),
            *(
                f"{x.cycles:,}",
                f"{x.cycles / estimate.cycles:.1%}",
                "-" if x.utilisation is None else f"{x.utilisation:.0%}",
            ),
        ]
        for x in layers
    ]
    lines = table([["costliest layers", "operator", "cycles", "share", "utilisation"], *rows], 2)
    limits = ["limited by", *(", ".join(_shares(x.causes, x.cycles, 0.1)) for x in layers)]
    return ["", *map("  ".join, zip(lines, limits, strict=True))] if layers else []


def _shares(account: dict[str, int], total: int, least: float = 0.005) -> list[str]:
    return [f"{cause} {n / total:.0%}" for cause, n in account.items() if n / total >= least]
