"""Measuring one layer of a loop's step, whose error feeds back through the states."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy

from xdsl.ir import SSAValue

from ..analysis.interpreter import LoopStep, Step, Values
from ..kernels import Array


def every_step(steps: Sequence[Step]) -> Iterator[Step]:
    """With the layers of each loop in its place."""
    for step in steps:
        yield from step.body if isinstance(step, LoopStep) else [step]


def rerun(
    steps: Sequence[Step],
    value: SSAValue,
    twin: Step | None,
    rounded: Callable[[Array], Array],
    values: Values,
) -> set[SSAValue]:
    """Compute `value` by `twin` and round it, in every step if a loop holds it.

    Returns the values outside loops that have changed.
    """
    for loop in steps:
        if twin and isinstance(loop, LoopStep) and value in loop.inner:
            altered = copy(loop)
            altered.body = [twin if step.op is twin.op else step for step in loop.body]
            altered.run(values, lambda own, array: rounded(array) if own is value else array)
            return set(loop.results)
    if twin:
        twin.run(values)
    values[value] = rounded(values[value])
    return {value}
