"""A model for an application's own server, as in Warboy's SDK. `npuc serve` is `npuc.serving`."""

from .model import FuriosaRTModel, FuriosaRTModelConfig

__all__ = ["FuriosaRTModel", "FuriosaRTModelConfig"]
