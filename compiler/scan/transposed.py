"""Judging a model as if its images had their height and width swapped."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.rewriter import Rewriter

from ...analysis.refusals import judge
from ...dialects import graph
from ...dialects.ops import Op
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from ...passes.target import Handover, Refusal, Target
from ...support.errors import NpucError

_SWAP = (0, 2, 1, 3)


def _by_axis(values: Sequence[int]) -> list[int]:
    return [values[axis] for axis in _SWAP]


def _axes(axes: Sequence[int]) -> list[int]:
    return [_SWAP[axis] for axis in axes]


def _pair(values: Sequence[float]) -> Sequence[float]:
    return values[::-1]


_PARAMETERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("block", "dilation", "factors", "offset", "size", "stride"), _pair),
    **dict.fromkeys(("after", "before", "start", "step"), _by_axis),
    "axes": _axes,
    "axis": _SWAP.__getitem__,
    "padding": lambda sides: (*sides[2:], *sides[:2]),
    "permutation": lambda order: _by_axis(_axes(order)),
}


def passes_transposed(model: graph.ModelOp, target: Target) -> bool:
    """Only shapes and parameters are swapped, in a copy, as no rule looks at a constant's values.

    A layer that has no transposed form would lie between two transposes, and keeps its verdict.
    """
    twin = model.clone()
    for op in ops_of(twin, Op):
        _transpose(op)
    pairs = zip(ops_of(model, graph.ComputeOp), ops_of(twin, graph.ComputeOp), strict=True)
    refusals = (_judge(target, *pair) for pair in pairs)
    return all(refusal is None or isinstance(refusal, Handover) for refusal in refusals)


def _judge(target: Target, original: graph.ComputeOp, twin: graph.ComputeOp) -> Refusal | None:
    try:
        twin.check()
    except NpucError:
        twin = original
    return judge(target, twin, twin.invocation())


def _transpose(op: Op) -> None:
    if isinstance(op, graph.LayerOp) and op.x.rank == 4:
        for key, value in op.params.items():
            # local_response has a `before` and an `after` too, which count channels.
            if key in _PARAMETERS and (key == "axis" or isinstance(value, tuple)):
                setattr(op, key, _PARAMETERS[key](value))
    for result in tuple(op.results):
        if (tensor := tensor_of(result)).rank == 4:
            swapped = tensor._replace(shape=tuple(_by_axis(tensor.shape)))
            Rewriter.replace_value_with_new_type(result, swapped.type)
