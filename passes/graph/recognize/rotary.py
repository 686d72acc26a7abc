"""Rotary position embeddings: `x * cos + turned(x) * sin`."""

from itertools import product
from typing import Any

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ....dialects import graph
from ....dialects.ops import joined_layers
from ....dialects.tensors import tensor_of
from ....kernels.rounding import NO_CLAMP
from ....kernels.transformer import quarter_turn
from .pieces import commuted, is_float, number_in, pieces_between


def _is_piece(op: graph.LayerOp) -> bool:
    """It moves or negates elements, and so treats all values alike."""
    negates = op.title == "neg" or (op.title == "mul" and -1 in map(number_in, op.operands))
    plain = op.params.get("clamp", NO_CLAMP) == NO_CLAMP
    return op.tensor.dtype == "float32" and (
        isinstance(op, graph.MovementOp) or (negates and plain)
    )


def _factors(value: SSAValue) -> list[tuple[graph.MulOp, SSAValue, SSAValue]]:
    op = value.owner
    if not isinstance(op, graph.MulOp) or op.clamp != NO_CLAMP or not value.has_one_use():
        return []
    return [(op, *pair) for pair in commuted(op)]


class RecogniseRotary(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.AddOp, rewriter: PatternRewriter, /) -> None:
        if not is_float(op) or not op.tensor.rank or op.tensor.shape[-1] % 2:
            return
        left, right = _factors(op.lhs), _factors(op.rhs)
        for (first, x, cosines), (second, turned, sines) in [
            *product(left, right),
            *product(right, left),
        ]:
            pieces = pieces_between(x, turned, _is_piece)
            if not pieces or not tensor_of(x) == tensor_of(turned) == op.tensor:
                continue
            probe = np.random.default_rng(0).normal(size=op.tensor.shape).astype(np.float32)
            for interleaved in (False, True):
                if np.array_equal(pieces.run(probe), quarter_turn(probe, interleaved)):
                    layer = joined_layers(op, first, second, *pieces.ops)
                    terms: dict[str, Any] = {
                        "interleaved": interleaved,
                        "clamp": op.clamp,
                        "layer": layer,
                    }
                    rewriter.replace(op, graph.RotaryOp.make(x, cosines, sines, **terms))
                    return
