"""LayerNorm and RMSNorm."""

from typing import Any, Literal, NamedTuple

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ....dialects import graph
from ....dialects.ops import joined_layers
from ....dialects.tensors import tensor_of
from ....kernels import Array, Shape, spec_of
from ....kernels.normalization import Normalize
from ....kernels.rounding import NO_CLAMP
from ..affine import by_channel
from ..rewriting import builder_for
from .pieces import Pieces, commuted, is_float, number_in, pieces_to

_Reducing = graph.MeanOp | graph.ReduceOp
_PROBES = (1, 0), (1, 2), (50, 0), (1e6, 0), (3e-2, 0), (1e-3, 0), (1e-6, 0), (1e-12, 0)
"""The spread and the mean of each trial's values. The narrow ones bring out an epsilon."""
_LEAST_ROWS = 8


class _Fit(NamedTuple):
    norm: Literal["standard", "rms"]
    epsilon: float
    gain: Array
    shift: Array


def _is_piece(op: graph.LayerOp) -> bool:
    kinds = graph.PairOp | graph.UnaryOp | graph.ReshapeOp | _Reducing
    return isinstance(op, kinds) and is_float(op)


def _fit(pieces: Pieces, axes: Shape) -> _Fit | None:
    """The norm that the pieces compute, with a gain and a shift for each index of those axes."""
    shape, rng = tensor_of(pieces.root).shape, np.random.default_rng(0)
    length = int(np.prod([shape[axis] for axis in axes]))
    probes = _PROBES * -(-_LEAST_ROWS * length // int(np.prod(shape)))
    given = np.stack([rng.normal(mean, spread, shape) for spread, mean in probes], dtype=np.float32)
    results = np.stack([pieces.run(x) for x in given]).astype(np.float64)
    inner = tuple(axis + 1 for axis in axes)
    outer = tuple(axis for axis in range(given.ndim) if axis not in inner)
    survives_zeros = np.isfinite(pieces.run(np.zeros(shape, np.float32))).all()
    numbers = {abs(n) for op in pieces.ops for x in op.operands if (n := number_in(x))}
    # Before a division by the length, the epsilon is that many times larger.
    for epsilon in sorted({0.0, *numbers, *(number / length for number in numbers)}):
        for norm in ("standard", "rms") if epsilon < 0.5 else ():
            unit = Normalize(norm=norm, axes=inner, epsilon=epsilon).run([given], spec_of(given))
            centred = unit - unit.mean(outer, keepdims=True)
            gain = (centred * results).sum(outer, keepdims=True) / (centred**2).sum(
                outer, keepdims=True
            )
            shift = (results - gain * unit).mean(outer, keepdims=True)
            close = np.abs(gain * unit + shift - results).max() < 1e-4 * np.abs(results).max()
            if close and (epsilon > 0 or not survives_zeros):
                return _Fit(norm, epsilon, gain[0], shift[0])
    return None


class RecogniseNorm(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        if op.clamp != NO_CLAMP or not is_float(op):
            return
        for pieces in pieces_to(op.result, _is_piece):
            sums = [x for x in pieces.ops if isinstance(x, _Reducing)]
            axes = {(x.axes, x.x.shape) for x in sums}
            if len(axes) != 1 or sums[0].x.shape != op.tensor.shape or not pieces.is_closed:
                continue
            if sums[0].tensor.shape != op.tensor.shape and (fit := _fit(pieces, sums[0].axes)):
                builder = builder_for(rewriter, joined_layers(*pieces.ops))
                terms: dict[str, Any] = {
                    "norm": fit.norm,
                    "axes": sums[0].axes,
                    "epsilon": fit.epsilon,
                }
                y = builder.add(graph.NormalizeOp, pieces.root, **terms)
                if not np.allclose(fit.gain, 1, 0, 1e-5):
                    y = builder.binary("mul", y, fit.gain)
                if not np.allclose(fit.shift, 0, 0, 1e-5):
                    y = builder.binary("add", y, fit.shift)
                rewriter.replace(op, [], [y])
                return


class AbsorbCentring(RewritePattern):
    """The RMS norm of a tensor less its mean is its layer norm."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: graph.NormalizeOp | graph.LayerNormOp, rewriter: PatternRewriter, /
    ) -> None:
        less = op.input.owner
        if op.norm != "rms" or not isinstance(less, graph.SubOp) or not is_float(less):
            return
        mean, axes = less.rhs.owner, op.params.get("axes", (op.x.rank - 1,))
        if not isinstance(mean, graph.MeanOp) or mean.input is not less.lhs:
            return
        scaled = isinstance(op, graph.LayerNormOp) and number_in(op.prescale) != 1
        if (
            not scaled
            and mean.axes == axes
            and mean.clamp == less.clamp == NO_CLAMP
            and less.x == op.x
        ):
            layer = joined_layers(mean, less, op)
            rewriter.replace(
                op, op.remake(less.lhs, *op.operands[1:], norm="standard", layer=layer)
            )


def _affine_of(norm: SSAValue) -> tuple[Array, Array] | None:
    """The gain and the shift of a norm along the last axis, to which more can be added."""
    op, channels = norm.owner, tensor_of(norm).shape[-1]
    if not isinstance(op, graph.NormalizeOp | graph.LayerNormOp) or not norm.has_one_use():
        return None
    if op.clamp != NO_CLAMP or not is_float(op) or op.norm not in ("standard", "rms"):
        return None
    if isinstance(op, graph.NormalizeOp):
        along_rows = op.axes == (op.x.rank - 1,)
        return (np.ones(channels, "f4"), np.zeros(channels, "f4")) if along_rows else None
    gain, shift = by_channel(op.gain, channels), by_channel(op.shift, channels)
    return None if gain is None or shift is None else (gain, shift)


class FuseNormAffine(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        for value, other in commuted(op):
            norm = value.owner
            if (
                not isinstance(norm, graph.NormalizeOp | graph.LayerNormOp)
                or norm.tensor != op.tensor
            ):
                continue
            affine, amounts = _affine_of(value), by_channel(other, op.tensor.shape[-1])
            if affine and amounts is not None:
                (gain, shift), builder = affine, builder_for(rewriter, joined_layers(norm, op))
                scales = isinstance(op, graph.MulOp)
                affine = (gain * amounts, shift * amounts) if scales else (gain, shift + amounts)
                terms: dict[str, Any] = {
                    "norm": norm.norm,
                    "epsilon": norm.epsilon,
                    "clamp": op.clamp,
                }
                prescale = norm.operands[3:] or [builder.constant(np.ones((), "f4"))]
                constants = *map(builder.constant, affine), *prescale
                y = builder.add(graph.LayerNormOp, norm.input, *constants, **terms)
                rewriter.replace(op, [], [y])
                return


class FuseNormPrescale(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerNormOp, rewriter: PatternRewriter, /) -> None:
        mul, channels = op.input.owner, op.tensor.shape[-1]
        if not isinstance(mul, graph.MulOp) or not op.input.has_one_use() or not is_float(mul):
            return
        factors, own = by_channel(mul.rhs, channels), by_channel(op.prescale, channels)
        if factors is not None and own is not None and mul.clamp == NO_CLAMP and mul.x == op.x:
            prescale = builder_for(rewriter).constant(factors * own)
            operands = mul.lhs, op.gain, op.shift, prescale
            rewriter.replace(op, op.remake(*operands, layer=joined_layers(mul, op)))
