"""Bring a float graph to the form that loses least to quantisation."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.ops import joined_layers
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Spec, evaluate
from ...kernels.functions import Unary
from ...kernels.rounding import NO_CLAMP
from ...support.errors import NpucError
from ..graph.affine import affine_parts
from ..graph.canonicalize import simplify
from ..graph.fold import FoldConstantOperands
from ..graph.fold_affine import FoldAffineIntoLayer
from ..graph.fuse import FUSIONS
from ..graph.pointwise_chains import chain_to, exits
from ..graph.rewriting import apply_patterns, builder_for
from .float_casts import compute_in_float32
from .loops import prepare_loops

_POINTS = np.concatenate([np.linspace(-8, 8, 161), [-1000, -30, 30, 1000]]).astype(np.float32)
_ACTIVATIONS = ("hard_swish", "gelu", "gelu_tanh")
"""The activations that both formats can compute with one rounding."""


class UseFloatWeights(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.WeightedOp, rewriter: PatternRewriter, /) -> None:
        if op.ranging:
            reals = graph.DequantizeOp.make(op.filter)
            rewriter.replace(op, [reals, op.remake(op.input, reals.result, op.bias, ranging=None)])


@dataclass
class TurnProductIntoDense(RewritePattern):
    """The readers make dense layers only in float32, so this does it for float64 models."""

    products: set[graph.MatMulOp]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.MatMulOp, rewriter: PatternRewriter, /) -> None:
        weights = graph.constant_array(op.rhs)
        if op not in self.products or weights is None or weights.ndim != 2:
            return
        builder, depth = builder_for(rewriter, op.layer), len(weights)
        rows = builder.reshape(op.lhs, (op.x.spec.size // depth, depth))
        filters, bias = map(builder.constant, (weights.T, np.zeros_like(weights[0])))
        y = builder.add(graph.DenseOp, rows, filters, bias, clamp=op.clamp)
        rewriter.replace(op, [], [builder.reshape(y, op.tensor.shape)])


class RecogniseActivation(RewritePattern):
    """Recognise an expanded activation by its values, as exporters expand them in many ways."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        roots: list[SSAValue] = list(op.operands)
        for root in roots:
            chain = chain_to(op.result, lambda value, root=root: value is root)
            if chain and len(chain.ops) > 1 and set(exits(chain)) <= {root, op.result}:
                values = chain.values(_POINTS)[op.result]
                for function in _ACTIVATIONS:
                    spec = Spec(_POINTS.shape, "float32")
                    (known,) = evaluate(Unary(function=function), [_POINTS], [spec])
                    if np.allclose(values, known, 2e-5, 2e-5):
                        builder = builder_for(rewriter, joined_layers(*chain.ops))
                        rewriter.replace(op, [], [builder.unary(function, root)])
                        return
            if isinstance(root.owner, graph.PairOp | graph.PointwiseOp) and len(roots) < 16:
                roots += root.owner.operands


class WriteOutHardSigmoid(RewritePattern):
    """Expand a hard sigmoid, so that its scale, shift and clamp fold into the layer before."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.UnaryOp, rewriter: PatternRewriter, /) -> None:
        if op.function == "hard_sigmoid" and op.clamp == NO_CLAMP and op.x.dtype == "float32":
            builder = builder_for(rewriter, op.layer)
            y = builder.binary("add", builder.binary("mul", op.input, op.alpha), op.beta)
            rewriter.replace(op, graph.ClampOp.make(y, clamp=(0, 1), layer=op.layer))


class MultiplyByReciprocal(RewritePattern):
    """Replace a division by a constant, as NPUs do not divide."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.BinaryOp, rewriter: PatternRewriter, /) -> None:
        divisor = graph.constant_array(op.rhs)
        if op.function != "div" or divisor is None or divisor.dtype != np.float32:
            return
        if np.isfinite(reciprocal := np.asarray(1 / divisor)).all():
            factor = builder_for(rewriter).constant(reciprocal)
            rewriter.replace(op, graph.MulOp.make(op.lhs, factor, clamp=op.clamp, layer=op.layer))


class TurnAffineIntoDepthwise(RewritePattern):
    """A lone batch normalisation then rounds once, and each gain has a scale of its own."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.AddOp, rewriter: PatternRewriter, /) -> None:
        if (affine := affine_parts(op)) and np.ptp(affine.gain) + np.ptp(affine.shift):
            builder = builder_for(rewriter, affine.layer)
            weights = builder.constant(np.array(affine.gain).reshape(1, 1, 1, -1))
            rewriter.replace(op, [], [affine.as_depthwise(weights, builder)])


class TurnGlobalPoolIntoMean(RewritePattern):
    """TFLite's pool keeps its input's scale, which is far too coarse for a mean of many values."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.AveragePoolOp, rewriter: PatternRewriter, /) -> None:
        if op.size == op.x.shape[1:3] and not any(op.padding):
            mean = graph.MeanOp.make(op.input, axes=(1, 2), clamp=op.clamp, layer=op.layer)
            rewriter.replace(op, mean)


class DropNeutralArithmetic(RewritePattern):
    """Adding 0 or multiplying by 1 would cost a rounding."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ArithmeticOp, rewriter: PatternRewriter, /) -> None:
        other = graph.constant_array(op.rhs)
        idle = other is not None and (other == isinstance(op, graph.MulOp)).all()
        if idle and op.x == op.tensor and op.clamp == NO_CLAMP:
            rewriter.replace(op, [], [op.lhs])


def require_float(model: graph.ModelOp) -> None:
    for op in ops_of(model, graph.ComputeOp):
        if any(tensor_of(result).quant for result in op.results):
            where = f", from layer {op.layer!r} on" * bool(op.layer)
            raise NpucError(f"the model is quantised already{where}; give its float form")


def fold_layers(module: ModuleOp, *first: RewritePattern) -> None:
    fold = FoldAffineIntoLayer()
    expansions = WriteOutHardSigmoid(), MultiplyByReciprocal(), TurnAffineIntoDepthwise()
    with np.errstate(all="ignore"):
        simplify(module, *first, RecogniseActivation(), fold, DropNeutralArithmetic())
        simplify(module, *expansions, fold)
        apply_patterns(module, [TurnGlobalPoolIntoMean(), *FUSIONS])


@dataclass(frozen=True)
class Prepare(ModulePass):
    """Fold and fuse a float graph, so that quantising it rounds as seldom as possible.

    Float16 and float64 become float32, with casts at the ports.
    """

    name = "graph-prepare-quantize"
    changes_values = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, graph.ModelOp)
        with np.errstate(all="ignore"):
            apply_patterns(op, [UseFloatWeights(), FoldConstantOperands(dequantize=True)])
        require_float(model)
        doubles = [x for x in ops_of(model, graph.MatMulOp) if x.tensor.dtype == "float64"]
        compute_in_float32(model)
        prepare_loops(op)
        fold_layers(op, TurnProductIntoDense({x for x in doubles if x.tensor.dtype == "float32"}))
        # Transposes have sunk past the casts at the outputs, which go back to the very end.
        compute_in_float32(model)
        apply_patterns(op, [])
