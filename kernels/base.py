"""What every kernel is: arithmetic, a shape check, a measure of work and a tiling rule."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt

from ..support.errors import NpucError, error_context, unknown
from ..support.parsing.values import convert, same
from ..support.plugins import load_plugin, plugin_names
from ..support.text import count, dimensions

if TYPE_CHECKING:
    from .windows import Window

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
Box = tuple[range, ...]
"""A block of a tensor: one range of indices for each axis."""


class Spec(NamedTuple):
    """The shape and type of an operand."""

    shape: Shape
    dtype: str

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def whole(self) -> Box:
        return tuple(map(range, self.shape))

    def __str__(self) -> str:
        return f"{self.dtype}[{dimensions(self.shape)}]"


class Work(NamedTuple):
    """What a cost model needs to know of one call."""

    operations: int = 0
    """Element operations other than multiply-accumulates."""
    depth: int = 0
    """Multiply-accumulates for each output element."""
    groups: int = 1
    """Sets of output channels that share no input."""
    other_macs: int = 0
    """Multiply-accumulates whose number is not proportional to the output's size."""
    picked: int | None = None
    """The most elements that it reads of any input, for a kernel that may skip some."""

    def macs(self, output_size: int) -> int:
        return self.depth * output_size + self.other_macs


class ReductionAxis(NamedTuple):
    """A loop over the terms of each output element's sum of products."""

    length: int
    alignment: int
    """A tile of the loop is a multiple of this. It is `length` if the loop cannot be cut."""
    axes: tuple[int, int]
    """The axes of the first two inputs that the loop runs along."""


_CATALOGUE: dict[str, type["Kernel"]] = {}


@dataclass(frozen=True)
class Kernel:
    """One function that an instruction can call. Its fields are its parameters.

    Folding, interpreting and simulating all go through these classes. Subclasses with one output,
    which is nearly all, override `check` and `run`; the others `verify` and `execute`.
    A subclass needs `@dataclass` only if it adds fields, or joins two bases that have some.
    """

    name: ClassVar[str]
    unit: ClassVar[str] = "vector"
    """The kind of NPU unit that could do this work. A host can do any."""
    arity: ClassVar[int | None] = 1
    in_place: ClassVar[bool] = False
    """Whether the output may have exactly the same view as an input."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and cls.__module__.startswith(str(__package__)):
            _CATALOGUE[cls.name] = cls

    def verify(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        """Raise `NpucError` unless the kernel can make such outputs from such inputs."""
        expected = len(inputs) if self.arity is None else self.arity
        require(len(inputs) == expected, f"it takes {count(expected, 'input')}, not {len(inputs)}")
        require(len(outputs) == 1, f"it has 1 output, not {len(outputs)}")
        self.check(inputs, outputs[0])

    def execute(self, inputs: Sequence[Array], outputs: Sequence[Spec]) -> Sequence[Array]:
        return [self.run(inputs, outputs[0])]

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        raise NotImplementedError

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        """The result, in range for the output's type, though perhaps held in a wider one."""
        raise NotImplementedError

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=max([output.size, *(spec.size for spec in inputs[:1])]))

    def count_macs(self, inputs: Sequence[Spec], output: Spec) -> int:
        return self.work(inputs, output).macs(output.size)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        """The sizes on which a machine may set limits, by name."""
        sizes: dict[str, int] = {}
        for spec in (*inputs[:1], output):
            names = ("batch", "height", "width", "channels") if len(spec.shape) == 4 else ()
            for name, size in zip(names, spec.shape, strict=False):
                sizes[name] = max(size, sizes.get(name, 0))
        return sizes

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        """The smallest tile of the output. A tile's size on each axis is a multiple of it."""
        return output.shape

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> "Tile":
        """The call that computes just `box` of the output, and the part of each input it reads."""
        return self, [spec.whole for spec in inputs]

    def sliding_window(self, inputs: Sequence[Spec]) -> "Window | None":
        """The window that it slides over its first input's height and width, if it has one."""
        return None

    def reductions(self, inputs: Sequence[Spec]) -> tuple[ReductionAxis, ...]:
        """The axes of its iteration space besides the output's. See `accumulating`."""
        return ()

    def parameters(self) -> tuple[tuple[str, Any], ...]:
        """The parameters that differ from their defaults."""
        return tuple(
            (name, value)
            for name, default in _defaults(type(self))
            if (value := getattr(self, name)) is not default and not same(value, default)
        )


@cache
def _defaults(kind: type[Kernel]) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in fields(kind)]


Tile = tuple[Kernel, list[Box]]


def build_kernel(name: str, parameters: Sequence[tuple[str, Any]]) -> Kernel:
    """The kernel of that name, with its parameters checked against their annotations."""
    return convert(kernel_class(name), dict(parameters))


def kernel_class(name: str) -> type[Kernel]:
    """One of npuc's own kernels, or a plugin's custom operator."""
    kind = _CATALOGUE.get(name)
    if kind is None and name in plugin_names("operator"):
        plugin = load_plugin("operator", name)
        if not (isinstance(plugin, type) and issubclass(plugin, Kernel) and plugin.name == name):
            raise NpucError(f"the operator plugin {name!r} is not a CustomOperator of that name")
        kind = plugin
    if kind is None:
        way_out = "; if it is a custom operator, install its plugin or give it with --load"
        raise NpucError(
            unknown("kernel", name, _CATALOGUE) + way_out * ("." in name or not name.islower())
        )
    return kind


def is_builtin(name: str) -> bool:
    return name in _CATALOGUE


def spec_of(array: Array) -> Spec:
    """The array's shape and type."""
    return Spec(array.shape, array.dtype.name)


def evaluate(kernel: Kernel, inputs: Sequence[Array], outputs: Sequence[Spec]) -> list[Array]:
    """Run a kernel on arrays, and give each result its declared type."""
    with error_context(kernel.name):
        kernel.verify([spec_of(array) for array in inputs], outputs)
    with np.errstate(all="ignore"):
        results = kernel.execute(inputs, outputs)
        return [np.asarray(r).astype(s.dtype) for r, s in zip(results, outputs, strict=True)]


def require(condition: object, message: str) -> None:
    """Raise `NpucError` unless the condition holds."""
    if not condition:
        raise NpucError(message)


def require_spec(role: str, actual: Spec, shape: Shape, dtype: str | None = None) -> None:
    """Raise `NpucError` unless an operand has that shape, and that type if one is given."""
    expected = Spec(shape, dtype or actual.dtype)
    if actual != expected:
        raise NpucError(f"the {role} must be {expected}, not {actual}")


def require_rank(role: str, spec: Spec, rank: int) -> None:
    if len(spec.shape) != rank:
        raise NpucError(f"the {role} must have rank {rank}, not {len(spec.shape)}")


def require_axes(axes: Sequence[int], rank: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < rank for axis in axes):
        raise NpucError(f"{list(axes)} are not distinct axes of a tensor of rank {rank}")


def ones(shape: Shape) -> Shape:
    return (1,) * len(shape)
