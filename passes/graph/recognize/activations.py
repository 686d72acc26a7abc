"""Activations that are written out, such as GELU."""

from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ....dialects import graph
from ....dialects.ops import joined_layers
from ....kernels import Spec, evaluate
from ....kernels.functions import Unary
from ..pointwise_chains import chain_to, exits
from ..rewriting import builder_for

_POINTS = np.concatenate([np.linspace(-8, 8, 161), [-1000, -30, 30, 1000]]).astype(np.float32)
_ACTIVATIONS = ("hard_swish", "gelu", "gelu_tanh")
"""The activations that both formats can compute with one rounding."""


@dataclass
class RecogniseActivation(RewritePattern):
    """Recognise an expanded activation by its values, as exporters expand them in many ways."""

    silu: bool = False

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        roots: list[SSAValue] = list(op.operands)
        for root in roots:
            chain = chain_to(op.result, lambda value, root=root: value is root)
            if chain and len(chain.ops) > 1 and set(exits(chain)) <= {root, op.result}:
                values = chain.values(_POINTS)[op.result]
                for function in (*_ACTIVATIONS, *["silu"] * self.silu):
                    spec = Spec(_POINTS.shape, "float32")
                    (known,) = evaluate(Unary(function=function), [_POINTS], [spec])
                    if np.allclose(values, known, 2e-5, 2e-5):
                        builder = builder_for(rewriter, joined_layers(*chain.ops))
                        rewriter.replace(op, [], [builder.unary(function, root)])
                        return
            if isinstance(root.owner, graph.PairOp | graph.PointwiseOp) and len(roots) < 16:
                roots += root.owner.operands
