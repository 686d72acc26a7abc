"""The arithmetic of every instruction, in NumPy. Importing a kernel's module enters it by name."""

from . import convolution, elementwise, movement, pooling, reduction, softmax
from .base import Array, Box, Kernel, Shape, Spec, Work, build_kernel, evaluate, spec_of

__all__ = [
    "Array",
    "Box",
    "Kernel",
    "Shape",
    "Spec",
    "Work",
    "build_kernel",
    "convolution",
    "elementwise",
    "evaluate",
    "movement",
    "pooling",
    "reduction",
    "softmax",
    "spec_of",
]
