"""An estimate as a few lines of text."""

from collections.abc import Sequence

from ..simulator import Estimate
from ..support.text import count, printable, shorten

_LISTED = 10


def latency_line(estimate: Estimate) -> str:
    return f"{estimate.cycles:,} cycles, {estimate.latency_us:,.1f} us on {estimate.target}"


def summarise(estimate: Estimate) -> str:
    share = f"{estimate.npu_mac_share:.1%} on the NPU"
    lines = _table(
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
    lines += ["", *_table([["memory", "resident", "state", "working", "capacity"], *memories], 1)]
    engines = [
        [name, ", ".join(_shares(account, estimate.cycles))]
        for name, account in estimate.engines.items()
    ]
    lines += ["", *_table([["engine", "its cycles, by cause"], *engines], 2)]
    fallbacks = [layer for layer in estimate.layers if layer.reason]
    if fallbacks:
        lines += ["", f"{count(len(fallbacks), 'layer')} on the host:"]
        lines += [f"  {shorten(x.name, 60)}: {x.reason}" for x in fallbacks[:_LISTED]]
    if len(fallbacks) > _LISTED:
        lines.append(f"  and {len(fallbacks) - _LISTED} more, which --json lists")
    return "".join(f"{printable(line)}\n" for line in lines)


def _shares(account: dict[str, int], total: int) -> list[str]:
    return [f"{cause} {n / total:.0%}" for cause, n in account.items() if n / total >= 0.005]


def _table(rows: Sequence[Sequence[str]], numeric_from: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column >= numeric_from else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
