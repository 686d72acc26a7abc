"""Compilation from Python: `compile` is what `npuc compile` runs."""

from .entry import compile
from .options import Options

__all__ = ["Options", "compile"]
