"""Language models that generate text through a key-value cache. docs/transformers.md has more."""

from .building import Programs, build_programs
from .generation import Decoder

__all__ = ["Decoder", "Programs", "build_programs"]
