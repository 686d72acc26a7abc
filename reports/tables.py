"""Tables as lines of plain text, which look the same on a terminal, in a pipe and in a file."""

import sys
from collections.abc import Sequence

from ..support.text import printable


def table(rows: Sequence[Sequence[str]], numeric_from: int) -> list[str]:
    """One line for each row, however long. Columns from `numeric_from` on are right-aligned."""
    from rich.console import Console  # Here, so that a compilation does not import it.
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2, 0, 0))
    for column in range(len(rows[0]) if rows else 0):
        grid.add_column(justify="right" if column >= numeric_from else "left")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))  # A string would be read as markup.
    lines = Console(width=sys.maxsize).render_lines(grid, pad=False) if rows else []
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
