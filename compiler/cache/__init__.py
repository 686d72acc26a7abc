"""The compiler cache. docs/cache.md is the guide. Nothing here imports xDSL, onnx or NumPy."""

from .entry import CacheEntry

__all__ = ["CacheEntry"]
