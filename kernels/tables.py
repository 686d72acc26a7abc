"""TFLite's quantised functions of one value, each as a table over every input code."""

from ..support.errors import NpucError
from .base import Array

Coding = tuple[str, float, int]
"""A tensor's element type, scale and zero point."""


def function_table(function: str, alpha: float, x: Coding, y: Coding) -> Array:
    raise NpucError(f'{function} has no fixed-point form; give it arithmetic = "real"')
