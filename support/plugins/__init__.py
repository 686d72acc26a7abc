"""Plugins: objects that packages publish through entry points, or that a loaded file adds.

A published plugin is imported only when its name is asked for, so a broken one stops no other.
"""

import sys
import traceback
import types
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

from ..errors import NpucError, NpucWarning, UsageError, unknown
from ..files import PathLike, read_file
from .entry_points import EntryPoint, read_entry_points

Kind = Literal[
    "pass",
    "dialect",
    "target",
    "operator",
    "option",
    "allocator",
    "frontend",
    "cost model",
    "program format",
]
GROUPS: dict[Kind, str] = {
    "pass": "npuc.passes",
    "dialect": "npuc.dialects",
    "target": "npuc.targets",
    "operator": "npuc.operators",
    "option": "npuc.options",
    "allocator": "npuc.allocators",
    "frontend": "npuc.frontends",
    "cost model": "npuc.cost_models",
    "program format": "npuc.program_formats",
}
DEFAULT_TARGET = "warboy-2pe"

_builtin: dict[tuple[Kind, str], object] = {}
_added: dict[tuple[Kind, str], object] = {}
loaded_files: list[Path] = []
_published_files: set[Path] = set()


@cache
def _entry_points() -> list[EntryPoint]:
    return read_entry_points("npuc.")


@cache
def _published(kind: Kind) -> dict[str, EntryPoint]:
    """If two packages use one name, npuc's own stands, and otherwise the first by its value."""
    entries = (entry for entry in _entry_points() if entry.group == GROUPS[kind])
    ranked = sorted(entries, key=lambda entry: (not entry.value.startswith("npuc."), entry.value))
    return {entry.name: entry for entry in reversed(ranked)}


def plugin_names(kind: Kind) -> list[str]:
    return sorted({*_published(kind), *(name for of, name in _builtin | _added if of == kind)})


def published_by_others() -> list[EntryPoint]:
    entries = (entry for kind in GROUPS for _, entry in sorted(_published(kind).items()))
    return [entry for entry in entries if not entry.value.startswith("npuc.")]


def third_party() -> str | None:
    """A plugin from outside npuc that this process has added or imported, if there is one."""
    files = (file.name for file in (*loaded_files, *sorted(_published_files)))
    return next(iter([*files, *(name for _, name in _added)]), None)


def add_builtin(kind: Kind, name: str, plugin: object) -> None:
    """One of npuc's own that must load without reading the entry points."""
    _builtin[kind, name] = plugin


def add_plugin(kind: Kind, name: str, plugin: object) -> None:
    """Adding a name again replaces it, as running a notebook's cell again should."""
    entry = _published(kind).get(name)
    if (kind, name) in _builtin or (entry and entry.value.startswith("npuc.")):
        raise NpucError(f"npuc has a {kind} named {name!r} already")
    _added[kind, name] = plugin


def load_plugin(kind: Kind, name: str) -> object:
    for registry in (_builtin, _added):
        if (kind, name) in registry:
            return registry[kind, name]
    if (entry := _published(kind).get(name)) is None:
        raise UsageError(unknown(kind, name, plugin_names(kind)))
    try:
        plugin = entry.load()
    except (Exception, SystemExit) as error:
        message = f"the {kind} plugin {name!r} ({entry.value}) does not load: {describe(error)}"
        raise NpucError(message) from error
    # Each source is offered to every program format, which alone changes no compilation.
    outside = not entry.value.startswith("npuc.") and kind != "program format"
    if outside and (file := vars(sys.modules[entry.module]).get("__file__")):
        _published_files.add(Path(file))
    return plugin


def broken_plugins(kinds: Iterable[Kind]) -> Iterator[str]:
    """Loads every plugin of these kinds, and says why for each that fails."""
    for kind in kinds:
        for name in plugin_names(kind):
            try:
                load_plugin(kind, name)
            except NpucError as error:
                yield str(error)


class Scope:
    """What is added inside `with scope:` counts there alone, each time that it is entered."""

    def __init__(self) -> None:
        self._other = dict(_added), list(loaded_files)

    def __enter__(self) -> None:
        added, files = self._other
        self._other = dict(_added), list(loaded_files)
        _added.clear()
        _added.update(added)
        loaded_files[:] = files

    def __exit__(self, *exception: object) -> None:
        self.__enter__()


def load_files(paths: Iterable[PathLike]) -> None:
    """Those that have not run yet."""
    for path in paths:
        if Path(path).resolve() not in loaded_files:
            load_file(path)


def load_file(path: PathLike) -> None:
    """Run a Python file for the plugins that it adds. If it fails, warn, and keep none of them."""
    source, file = read_file(path), Path(path).resolve()
    module = types.ModuleType(f"npuc_plugin_{len(sys.modules)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    before = dict(_added)
    sys.path.append(str(file.parent))
    loaded_files.append(file)
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        _added.clear()
        _added.update(before)
        problem = f"does not load: {describe(error)}"
    else:
        if _added != before:
            return
        problem = "adds nothing; call npuc.plugins.add_pass, or one of its relatives"
    warnings.warn(f"the plugin {path} {problem}", NpucWarning, stacklevel=3)


@contextmanager
def plugin_errors(subject: str) -> Generator[None]:
    """Turn an unexpected exception from a plugin's code into an `NpucError` about `subject`."""
    try:
        yield
    except (NpucError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise NpucError(f"{subject}: {describe(error)}") from error


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]


def plugin_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The places in plugins' code through which an exception came."""
    return [f for f in _frames(error) if Path(f.filename) in (*loaded_files, *_published_files)]


def describe(error: BaseException) -> str:
    """One line for an exception, with its place in a plugin if any, or else its last place."""
    text = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    frames = plugin_frames(error) or _frames(error)
    if isinstance(error, SyntaxError) or not frames:
        return text
    return f"{text} ({Path(frames[-1].filename).name}:{frames[-1].lineno})"
