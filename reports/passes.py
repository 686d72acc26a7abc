"""Text about passes: the list of them, and what each did."""

import textwrap
from collections.abc import Mapping, Sequence

from ..passes.catalogue import PassDescription
from .tables import table


def format_pass_list(passes: Sequence[PassDescription], pipelines: Mapping[str, str]) -> str:
    lines = ["Passes:"]
    for step in passes:
        lines += [f"  {step.name}{' (may change values)' * step.changes_values}"]
        lines += _wrapped(step.summary, 6)
        for option in step.options:
            default = f" = {option.default}" if option.default else ""
            lines += [f"      {option.name}: {option.type}{default}", *_wrapped(option.doc, 10)]
    lines += ["", "Pipelines, each with the options target and machine of dfg-partition:"]
    for name, text in pipelines.items():
        lines += [f"  {name}", *_wrapped(text.replace(",", ", "), 6)]
    return "".join(f"{line}\n" for line in lines)


def _wrapped(text: str, indent: int) -> list[str]:
    return [
        " " * indent + line for line in textwrap.wrap(text, 96 - indent, break_on_hyphens=False)
    ]


def format_statistics(records: Sequence[tuple[str, float, int, int, int]]) -> list[str]:
    """Each record is a pass's name, its seconds, and the operations added, erased and modified."""
    rows = [[name, f"{seconds * 1e3:.1f}", *_counts(a, b, c)] for name, seconds, a, b, c in records]
    seconds = sum(record[1] for record in records)
    totals = [sum(record[2:][column] for record in records) for column in range(3)]
    rows.append(["total", f"{seconds * 1e3:.1f}", *_counts(*totals)])
    return table([["pass", "ms", "rewrites", "added", "erased", "modified"], *rows], 1)


def _counts(*counts: int) -> list[str]:
    return [f"{number:,}" for number in (sum(counts), *counts)]
