"""The compiler cache. docs/cache.md is the guide. Nothing here imports xDSL, onnx or NumPy."""

from .slot import Slot

__all__ = ["Slot"]
