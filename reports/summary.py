"""An estimate as a few lines of text."""

from ..simulator import Estimate
from ..support.text import count, printable, shorten
from .tables import table

_LISTED = 10


def latency_line(estimate: Estimate) -> str:
    return f"{estimate.cycles:,} cycles, {estimate.latency_us:,.1f} us on {estimate.target}"


def summarise(estimate: Estimate) -> str:
    share = f"{estimate.npu_mac_share:.1%} on the NPU"
    lines = table(
        [
            ["latency", f"{latency_line(estimate)} (simulated)"],
            ["cold run", f"{estimate.cold_cycles:,} cycles, {estimate.cold_latency_us:,.1f} us"],
            ["MACs", f"{estimate.macs:,}, {share}"],
            ["working memory", count(estimate.peak_activation_bytes, "byte")],
            ["constants", count(estimate.constant_bytes, "byte")],
            ["commands", f"{count(estimate.command_bytes, 'byte')}, "
             f"issuing {count(estimate.instructions, 'instruction')}"],
        ],
        numeric_from=2,
    )  # fmt: skip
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
    return "".join(f"{printable(line)}\n" for line in lines)


def _shares(account: dict[str, int], total: int) -> list[str]:
    return [f"{cause} {n / total:.0%}" for cause, n in account.items() if n / total >= 0.005]
