"""Objects that installed packages publish through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from .errors import NpucError, UsageError, unknown


@cache
def published(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def load_plugin(group: str, kind: str, name: str) -> object:
    """Import one plugin, and only that one, so that a broken plugin stops no other."""
    entries = published(group)
    if name not in entries:
        raise UsageError(unknown(kind, name, entries))
    try:
        return entries[name].load()
    except Exception as error:
        raise NpucError(
            f"the {kind} plugin {name!r} ({entries[name].value}) does not load: "
            f"{type(error).__name__}: {error}"
        ) from error
