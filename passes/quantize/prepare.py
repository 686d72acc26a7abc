"""Bring a float graph to the form that loses least to quantisation."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...kernels.rounding import NO_CLAMP
from ...support.errors import NpucError
from ..graph.affine import affine_parts
from ..graph.canonicalize import simplify
from ..graph.fold import FoldConstantOperands
from ..graph.fold_affine import FoldAffineIntoLayer
from ..graph.fuse import FUSIONS
from ..graph.fuse_qdq import FuseQdq, HoistQuantize, RearrangeQuantizedWeights, SinkDequantize
from ..graph.recognize import Recognize
from ..graph.recognize.activations import RecogniseActivation
from ..graph.recognize.attention import guarded_softmax, is_product
from ..graph.rewriting import apply_patterns, builder_for
from ..legalize.signed import use_signed_codes
from .expanded_rounding import RemoveWrittenOutRounding
from .float_casts import compute_in_float32
from .int16_rounding import DequantizeInt16Layer, DropIdleClamp, RemoveInt16Rounding
from .loops import prepare_loops
from .trained_scales import CancelConversions, FoldUntrainedConstant, has_float_layer


class UseFloatWeights(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.WeightedOp, rewriter: PatternRewriter, /) -> None:
        if op.ranging:
            reals = graph.DequantizeOp.make(op.filter)
            rewriter.replace(op, [reals, op.remake(op.input, reals.result, op.bias, ranging=None)])


@dataclass
class TurnProductIntoDense(RewritePattern):
    """The readers make dense layers only in float32, so this does it for other types."""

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


class DropNanGuard(RewritePattern):
    """Without a mask, a softmax of finite scores is never NaN."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.SelectOp, rewriter: PatternRewriter, /) -> None:
        softmax = guarded_softmax(op)
        if isinstance(softmax, graph.SoftmaxOp) and is_product(softmax.input):
            rewriter.replace(op, [], [softmax.result])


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


def _first_on_codes(module: ModuleOp) -> graph.ComputeOp | None:
    ops = ops_of(container_of(module, graph.ModelOp), graph.ComputeOp)
    return next((op for op in ops if any(tensor_of(x).quant for x in op.results)), None)


def _require_incomplete(module: ModuleOp, first: graph.ComputeOp) -> None:
    Recognize().apply(Context(), fused := module.clone())
    FuseQdq().apply(Context(), fused)
    if not has_float_layer(container_of(fused, graph.ModelOp)):
        where = f", from layer {first.layer!r} on" * bool(first.layer)
        raise NpucError(f"the model is quantised already{where}; give its float form")


def _remove_wide_and_dynamic_rounding(module: ModuleOp) -> None:
    patterns = DequantizeInt16Layer(), RemoveInt16Rounding(), RemoveWrittenOutRounding()
    if apply_patterns(module, patterns):
        simplify(module, DropNeutralArithmetic(), DropIdleClamp())


def _dequantize_constants(module: ModuleOp) -> None:
    """Weights keep their codes only beside quantised activations. Float ones can be equalised."""
    model = container_of(module, graph.ModelOp)
    if not any(op.tensor.dtype != "int16" for op in ops_of(model, graph.QuantizeOp)):
        apply_patterns(module, [FoldConstantOperands(dequantize=True)])
        return
    use_signed_codes(model)
    simplify(module, RearrangeQuantizedWeights(), SinkDequantize())
    apply_patterns(module, [FoldUntrainedConstant(), FoldConstantOperands()])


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

    Float16 and float64 become float32, with casts at the ports. Dynamic quantisation and rounding
    to 16 bits are taken out. The 8-bit scales of a partly quantised model stay.
    """

    name = "graph-prepare-quantize"
    changes_values = True

    recognize: bool = True
    """Whether to run `graph-recognize`, and to make loops of LSTMs."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, graph.ModelOp)
        with np.errstate(all="ignore"):
            apply_patterns(op, [UseFloatWeights(), FoldConstantOperands()])
            singles = {x for x in ops_of(model, graph.MatMulOp) if x.x.dtype == "float32"}
            compute_in_float32(model)
            _remove_wide_and_dynamic_rounding(op)
            if quantised := _first_on_codes(op):
                _require_incomplete(op, quantised)
            _dequantize_constants(op)
        if self.recognize:
            prepare_loops(op)
        products = {x for x in ops_of(model, graph.MatMulOp) if x.tensor.dtype == "float32"}
        fold_layers(op, TurnProductIntoDense(products - singles))
        if self.recognize:
            Recognize().apply(ctx, op)
            simplify(op, DropNanGuard(), *FUSIONS)
        if quantised:  # Each scale moves next to the layer that computes the tensor.
            simplify(op, SinkDequantize(), HoistQuantize(), CancelConversions())
        # Transposes have sunk past the casts at the outputs, which go back to the very end.
        compute_in_float32(model)
        apply_patterns(op, [])
