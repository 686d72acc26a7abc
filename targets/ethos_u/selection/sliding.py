"""Windows of any geometry, as windows that the chip's registers can describe."""

from collections.abc import Callable
from dataclasses import dataclass
from math import gcd
from typing import Any, NamedTuple

from ....kernels import Shape
from ....kernels.windows import Window
from ..chip import MOST_PADDING, MOST_STRIDE, ceil_div
from .movement import pad, require_few
from .values import Refused, Value, concat, interleave, reshape, split, take, transpose

SWAP_HEIGHT_AND_WIDTH = 0, 2, 1, 3
_OUTPUTS_PER_WASTE = 4
"""Along an axis, an operation for each of this many outputs costs about as much as computing all
the outputs once more."""


class Axis(NamedTuple):
    """How a window moves down or across."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    """The padding before the input. If it is negative, the first window starts inside."""
    outputs: int = 1

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def end(self) -> int:
        """The first index of the input that lies past the last window."""
        return (self.outputs - 1) * self.stride + self.reach - self.before


Axes = tuple[Axis, Axis]


def axes_of(window: Window, output: Shape) -> Axes:
    size, stride, dilation, padding = window
    rows, columns = (
        Axis(size[n], stride[n], dilation[n], padding[2 * n], output[n + 1]) for n in (0, 1)
    )
    return rows, columns


def replaced(axes: Axes, n: int, **changes: int) -> Axes:
    changed = axes[n]._replace(**changes)
    return (axes[0], changed) if n else (changed, axes[1])


@dataclass(frozen=True)
class WindowLegalizer:
    """Turns a layer into operations of one kind, with strides, dilations and padding in range."""

    operation: Callable[[Value, Shape, dict[str, Any], bool], Value]
    """Takes the input, the output's height and width, the fields of `Windowed`, and whether height
    and width have changed places in all of those."""
    fill: int
    """The code that the operation's own padding stands for."""
    tallest: int
    """The rows of the tallest window. No window covers more than its square."""
    most_dilation: int = 1

    def apply(self, x: Value, axes: Axes) -> Value:
        if x.shape[0] > 1:
            return self._by_sample(x, axes)
        for n, axis in enumerate(axes):
            stride = axis.stride if axis.outputs > 1 else 1
            # One tap has any dilation. With that of its stride, one phase holds all that it reads.
            lone = stride if stride > MOST_STRIDE else 1
            axes = replaced(
                axes, n, stride=stride, dilation=axis.dilation if axis.size > 1 else lone
            )
        if max(axis.dilation for axis in axes) > self.most_dilation:
            return self._by_phase(x, axes)
        for n, axis in enumerate(axes):
            if axis.stride > MOST_STRIDE:
                return self._with_long_stride(x, axes, n)
        return self._once(x, axes)

    def _by_sample(self, x: Value, axes: Axes) -> Value:
        batch, height, width, depth = x.shape
        if axes[0] == Axis(outputs=height):  # No window spans two rows, so samples can be stacked.
            stacked = reshape(x, (1, batch * height, width, depth))
            y = self.apply(stacked, replaced(axes, 0, outputs=batch * height))
            return reshape(y, (batch, height, *y.shape[2:]))
        require_few(batch, "its batch")
        return concat([self.apply(sample, axes) for sample in split(x, 0, batch)], 0)

    def _by_phase(self, x: Value, axes: Axes) -> Value:
        """The outputs that read only every n-th input form a layer with 1/n of the dilation."""
        phases: list[list[tuple[range, Axis]]] = []
        for n, axis in enumerate(axes):
            even = axis.size > 1 and axis.dilation % self.most_dilation == 0
            step = axis.dilation // (self.most_dilation if even else 1)
            count = min(step // gcd(axis.stride, step), axis.outputs)
            starts = [phase * axis.stride - axis.before for phase in range(count)]
            firsts = [max(start, start % step) for start in starts]
            x = pad(x, n + 1, 0, max(max(firsts) + 1 - x.shape[n + 1], 0), self.fill)
            inner = axis._replace(
                stride=axis.stride // gcd(axis.stride, step),
                dilation=axis.dilation // step,
                outputs=ceil_div(axis.outputs, count),
            )
            phases.append([
                (range(first, x.shape[n + 1], step), inner._replace(before=(first - start) // step))
                for start, first in zip(starts, firsts, strict=True)
            ])  # fmt: skip
        require_few(len(phases[0]) * len(phases[1]), "its dilation")
        grid = [
            [
                self.apply(take(take(x, 1, rows), 2, columns), (down, across))
                for columns, across in phases[1]
            ]
            for rows, down in phases[0]
        ]
        return interleave(grid, [axis.outputs for axis in axes])

    def _with_long_stride(self, x: Value, axes: Axes, n: int) -> Value:
        """Each output by itself if they are few. Otherwise at a shorter stride, and thinned out."""
        axis = axes[n]
        stride = max(gcd(axis.stride, 2), gcd(axis.stride, 3))
        waste = axis.stride // stride
        if axis.outputs <= _OUTPUTS_PER_WASTE * waste:
            befores = (axis.before - index * axis.stride for index in range(axis.outputs))
            parts = [self.apply(x, replaced(axes, n, before=at, outputs=1)) for at in befores]
            return concat(parts, n + 1)
        outputs = (axis.outputs - 1) * waste + 1
        y = self.apply(x, replaced(axes, n, stride=stride, outputs=outputs))
        return take(y, n + 1, range(0, outputs, waste))

    def _once(self, x: Value, axes: Axes, transposed: bool = False) -> Value:
        rows, columns = axes
        if rows.reach * columns.reach > self.tallest**2:
            raise Refused(
                f"its window of {rows.reach}x{columns.reach} is above the limit of "
                f"{self.tallest**2:,} pixels",
                "use two layers with smaller windows",
            )
        if rows.reach > self.tallest:
            y = self._once(transpose(x, SWAP_HEIGHT_AND_WIDTH), (columns, rows), transposed=True)
            return transpose(y, SWAP_HEIGHT_AND_WIDTH)
        padding: list[int] = []
        for n, axis in enumerate(axes, 1):
            before, after = axis.before, max(axis.end - x.shape[n], 0)
            # No window may lie wholly in the chip's own padding.
            if max(before, after) > min(axis.reach - 1, MOST_PADDING):
                x = pad(x, n, max(before, 0), after, self.fill)
                before, after = min(before, 0), 0
            x = take(x, n, range(max(-before, 0), x.shape[n]))
            padding += [max(before, 0), after]
        size, stride, dilation, _, outputs = zip(*axes, strict=True)
        geometry = {"size": size, "stride": stride, "dilation": dilation, "padding": tuple(padding)}
        return self.operation(x, outputs, geometry, transposed)
