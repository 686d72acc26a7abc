"""`npuc cache`."""

import re
import sys
from typing import Annotated, Literal

from ..support.errors import UsageError
from ..support.parsing.quantities import parse_size
from ..support.text import count, printable
from .entry import as_json_text
from .options import AsJson, argument, flag

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _parse_age(text: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([dhms]?)", text.strip())):
        raise UsageError(f"--older-than {text!r} is not an age; write it as 90s, 30m, 12h or 7d")
    return float(found[1]) * _SECONDS[found[2] or "s"]


def _age(seconds: float | None, otherwise: str) -> str:
    if seconds is None:
        return otherwise
    unit = next((unit for unit, size in _SECONDS.items() if seconds >= 2 * size), "s")
    return f"{max(seconds, 0) / _SECONDS[unit]:.0f}{unit}"


def cache(
    action: Annotated[
        Literal["list", "prune", "clear"],
        argument("ACTION", "prune removes expired entries; clear, all."),
    ] = "list",
    older_than: str | None = flag("AGE", "Also prune entries older than this, such as 7d."),
    max_size: str | None = flag("BYTES", "Also prune the oldest, down to this total size."),
    as_json: AsJson = False,
) -> None:
    """List or prune the compiler cache that FC_CACHE_STORE_URL names."""
    from ..compiler.cache import upkeep
    from ..reports.tables import table

    if action != "prune" and (older_than is not None or max_size is not None):
        raise UsageError("--older-than and --max-size are for `npuc cache prune`")
    age = None if older_than is None else _parse_age(older_than)
    size = None if max_size is None else parse_size("--max-size", max_size)
    found = (
        upkeep.list_entries()
        if action == "list"
        else upkeep.prune(age, -1 if action == "clear" else size)
    )
    if as_json:
        sys.stdout.write(as_json_text(found))
        return
    if action == "list" and found.entries:
        rows = [["key", "model", "target", "status", "age", "lifetime", "bytes"]]
        for x in found.entries:
            names = x.key[:12], x.model or "(bytes)", x.target or "(default)", x.status
            times = _age(x.age_s, ""), _age(x.lifetime_s, "for ever" * (x.age_s is not None))
            rows.append([*names, *times, f"{x.bytes:,}"])
        print(*table(rows, 4), sep="\n")
    amount = count(len(found.entries), "result")
    amount += f" of {count(sum(entry.bytes for entry in found.entries), 'byte')}"
    summary = f"{amount} in" if action == "list" else f"removed {amount} from"
    print(printable(f"{summary} {found.store}"))
