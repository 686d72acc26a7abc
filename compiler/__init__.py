"""Compilation from Python. `compile` is what `npuc compile` runs; the rest work on modules.

Those are imported on first use, as `compile` needs no xDSL for a result that is in the cache.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .entry import compile
from .options import Options

if TYPE_CHECKING:
    from .modules import Module, load, lower, run_passes

__all__ = ["Module", "Options", "compile", "load", "lower", "run_passes"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".modules", __name__), name)
