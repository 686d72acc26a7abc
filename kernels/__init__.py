"""The arithmetic of every instruction, in NumPy. Importing a kernel's module enters it by name."""

from . import (
    convolution,
    elementwise,
    foreign,
    functions,
    indexing,
    movement,
    normalization,
    pooling,
    products,
    reduction,
    resize,
    softmax,
)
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
    "foreign",
    "functions",
    "indexing",
    "movement",
    "normalization",
    "pooling",
    "products",
    "reduction",
    "resize",
    "softmax",
    "spec_of",
]
