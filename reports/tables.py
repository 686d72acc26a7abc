"""Columns of text."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]], numeric_from: int) -> list[str]:
    """The columns from `numeric_from` on are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column >= numeric_from else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
