"""The arithmetic of every instruction, in NumPy. Importing a kernel registers it by name."""

from . import (
    accumulating,
    convolution,
    elementwise,
    foreign,
    functions,
    hybrid,
    indexing,
    lstm,
    movement,
    normalization,
    packing,
    pooling,
    products,
    reduction,
    resize,
    softmax,
    transformer,
)
from .base import Array, Box, Kernel, Shape, Spec, Work, build_kernel, evaluate, spec_of

__all__ = [
    "Array", "Box", "Kernel", "Shape", "Spec", "Work", "accumulating", "build_kernel",
    "convolution", "elementwise", "evaluate", "foreign", "functions", "hybrid", "indexing", "lstm",
    "movement", "normalization", "packing", "pooling", "products", "reduction", "resize", "softmax",
    "spec_of", "transformer",
]  # fmt: skip
