"""The entry points of the installed packages.

`importlib.metadata` takes 25 ms to import and to read every package's, and each compilation asks.
So packages in plain folders, which is how pip installs them, are read here.
"""

import os
import sys
from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from typing import NamedTuple


class EntryPoint(NamedTuple):
    group: str
    name: str
    value: str
    """As in `package.module:member [extras]`."""

    @property
    def module(self) -> str:
        return self.value.partition("[")[0].partition(":")[0].strip()

    def load(self) -> object:
        members = self.value.partition("[")[0].partition(":")[2].strip().split(".")
        return reduce(getattr, filter(None, members), import_module(self.module))


def read_entry_points(prefix: str) -> list[EntryPoint]:
    """Those of the groups whose names start with `prefix`."""
    if _only_folders():
        found = (entry for text in _texts() if prefix in text for entry in _parse(text))
    else:
        from importlib.metadata import distributions

        entries = (entry for package in distributions() for entry in package.entry_points)
        found = (EntryPoint(entry.group, entry.name, entry.value) for entry in entries)
    return [entry for entry in found if entry.group.startswith(prefix)]


def _only_folders() -> bool:
    """Whether no package can come from an archive, an egg, or an import hook."""
    hooks = (x for x in sys.meta_path if x is not PathFinder and hasattr(x, "find_distributions"))
    return not any(hooks) and not any(
        os.path.isfile(x) or str(x).endswith(".egg") for x in sys.path
    )


def _texts() -> Iterator[str]:
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except OSError:
            continue
        for name in names:
            if not name.lower().endswith((".dist-info", ".egg-info")):
                continue
            try:
                with open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    yield file.read().decode(errors="replace")
            except OSError:
                continue


def _parse(text: str) -> Iterator[EntryPoint]:
    group = ""
    for line in map(str.strip, text.splitlines()):
        name, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            group = line.strip("[]")
        elif equals and not line.startswith("#"):
            yield EntryPoint(group, name.strip(), value.strip())
