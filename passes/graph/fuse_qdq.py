"""Turn dequantise, float operator, quantise into one operator on codes, as ONNX's QDQ form means.

Quantising moves earlier and dequantising later, both exactly, until they meet around a computing
operator. Only ONNX's quantise, with ties to even, takes part: a float island in a TFLite model is
meant to be float.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.ops import joined_layers
from ...dialects.tensors import Element, Quant, tensor_of
from ...kernels import Array
from ...kernels.elementwise import all_codes
from ...kernels.real import to_reals, to_steps
from ...kernels.rounding import CODES, INTEGERS, NO_CLAMP
from .affine import affine_parts
from .canonicalize import simplify
from .pointwise_chains import chain_to
from .rewriting import builder_for
from .signed_factors import RestoreSignedFactor
from .sink_transposes import reshape_groups


def _codes(value: SSAValue) -> SSAValue | None:
    """What `value` is dequantised from, if that is a tensor with a single scale."""
    source = value.owner
    if isinstance(source, graph.DequantizeOp) and source.x.quant and source.x.quant.axis is None:
        return source.input if source.x.dtype in CODES else None
    return None


def _code_of(real: float, element: Element) -> float:
    assert element.quant is not None
    with np.errstate(all="ignore"):
        code = np.rint(to_steps(np.array(real, np.float32), element.quant.scale))
    return float(np.clip(code + element.quant.zero_point, *INTEGERS[element.dtype]))


def _picked(op: object) -> list[SSAValue]:
    """The data operands of an operator that only selects elements. Empty for any other."""
    if isinstance(op, graph.MovementOp) and not isinstance(op, graph.ReinterpretOp):
        return list(op.data)
    if isinstance(op, graph.SelectOp):
        return [op.chosen, op.other]
    if isinstance(op, graph.MaxPoolOp) and op.clamp == NO_CLAMP:
        return [op.input]
    return [op.input] if isinstance(op, graph.ResizeNearestOp) else []


def params_on_codes(op: graph.LayerOp, element: Element) -> dict[str, Any]:
    """A float operator's parameters, with its clamp and padding value as codes of `element`."""
    params = dict(op.params)
    if isinstance(op, graph.PadOp):
        params["value"] = _code_of(op.value, element)
    if isinstance(op, graph.ClampingOp):
        params["clamp"] = [int(_code_of(bound, element)) for bound in op.clamp]
    return params


def _on_codes(
    op: graph.LayerOp, data: list[SSAValue], element: Element, **mode: str
) -> graph.LayerOp:
    operands, params = (*data, *op.operands[len(data) :]), params_on_codes(op, element) | mode
    return op.make(*operands, element=element, shape=op.tensor.shape, **params)


def _quantised_source(op: graph.QuantizeOp) -> graph.LayerOp | None:
    """The float producer, if only ONNX quantises read it. Each of them gets its own copy."""
    source, users = op.input.owner, [use.operation for use in op.input.uses]
    only_codes = all(isinstance(user, graph.QuantizeOp) and user.ties == "even" for user in users)
    return source if only_codes and isinstance(source, graph.LayerOp) else None


class SinkDequantize(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        data = _picked(op)
        codes = [code for value in data if (code := _codes(value))]
        elements = {tensor_of(code).element for code in codes}
        if len(codes) < len(data) or len(elements) != 1:
            return
        (element,) = elements
        if isinstance(op, graph.PadOp) and element.quant:
            code = np.array(_code_of(op.value, element))
            if to_reals(code, element.quant.scale, element.quant.zero_point) != op.value:
                return
        early = _on_codes(op, codes, element)
        rewriter.replace(op, [early, graph.DequantizeOp.make(early.result, layer=op.layer)])


class RearrangeQuantizedWeights(RewritePattern):
    """Scales by channel follow their axis through a transpose or a reshape."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.MovementOp, rewriter: PatternRewriter, /) -> None:
        source = op.operands[0].owner
        codes = source.input.owner if isinstance(source, graph.DequantizeOp) else None
        if not isinstance(codes, graph.ConstantOp) or not (quant := codes.tensor.quant):
            return
        axes = [quant.axis]
        if isinstance(op, graph.TransposeOp):
            moved = codes.array.transpose(op.permutation)
            axes = axes if quant.axis is None else [op.permutation.index(quant.axis)]
        elif isinstance(op, graph.ReshapeOp):
            moved = codes.array.reshape(op.tensor.shape)
            groups = reshape_groups(op.x.shape, op.tensor.shape)
            axes = axes if quant.axis is None else [x for a, b in groups if a == axes for x in b]
        else:
            return
        if len(axes) == 1:
            constant = graph.ConstantOp.of(moved, replace(quant, axis=axes[0]))
            rewriter.replace(op, [constant, graph.DequantizeOp.make(constant.result)])


class HoistQuantize(RewritePattern):
    """Quantising is monotonic, so it commutes with clamps and with picking elements."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        source = _quantised_source(op)
        data = [source.input] if isinstance(source, graph.ClampOp) else _picked(source)
        if source is None or not data or source.x.quant:
            return
        if isinstance(source, graph.MovementOp) and isinstance(data[0].owner, graph.InputOp):
            return  # It may be free there, and nothing lies before it to fuse with.
        element = op.tensor.element
        # A change of scale on the way into a concatenation is part of that layer.
        layer = source.layer if isinstance(source, graph.ConcatOp) else op.layer
        early = [graph.QuantizeOp.make(x, element=element, ties=op.ties, layer=layer) for x in data]
        rewriter.replace(op, [*early, _on_codes(source, [q.result for q in early], element)])


class FuseDequantizeQuantize(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        if op.ties == "even" and (codes := _codes(op.input)):
            builder = builder_for(rewriter, op.layer)
            y = builder.add(graph.RequantizeOp, codes, element=op.tensor.element, arithmetic="real")
            rewriter.replace(op, [], [y])


class FuseRealOperator(RewritePattern):
    """Exact: the fused kernel does the same float32 steps."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        source = _quantised_source(op)
        if not isinstance(source, graph.RealOp | graph.MatMulOp):
            return
        codes = [_codes(value) for value in source.operands]
        if isinstance(source, graph.MatMulOp):
            mode = {"rounding": "even"} if all(codes) else None
        elif isinstance(source, graph.RowOp):
            codes[1:] = [None] * (len(codes) - 1)
            mode = {"arithmetic": "real"} if codes[0] else None
        else:
            pairs = zip(codes, source.operands, strict=True)
            fixed = all(code or isinstance(value.owner, graph.ConstantOp) for code, value in pairs)
            mode = {"arithmetic": "real"} if fixed and any(codes) else None
        if mode:
            operands = [code or value for code, value in zip(codes, source.operands, strict=True)]
            rewriter.replace(op, _on_codes(source, operands, op.tensor.element, **mode))


class TabulateChain(RewritePattern):
    """GELU, Mish and their like, written out on one tensor and single numbers, are one table."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        chain = chain_to(op.input, lambda value: _codes(value) is not None)
        if op.ties != "even" or chain is None or len(chain.ops) < 2:
            return
        source = chain.root.owner
        assert isinstance(source, graph.DequantizeOp)
        if source.x.dtype == "int16":
            return
        (reals,) = source.evaluate([all_codes(source.x.dtype)])
        (entries,) = op.evaluate([chain.values(reals)[op.input]])
        builder = builder_for(rewriter, joined_layers(*chain.ops))
        rewriter.replace(op, [], [builder.lookup(source.input, entries, op.tensor.element)])


class TurnAffineIntoDepthwise(RewritePattern):
    """A batch normalisation that stands alone has exact int8 weights: 127 times a scale each."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        add = _quantised_source(op)
        affine = isinstance(add, graph.AddOp) and affine_parts(add)
        if not affine or not _codes(affine.x):
            return
        gain, shift = affine.gain, affine.shift
        steps = np.maximum(np.abs(gain) / 127, np.maximum(np.abs(shift), 1e-20) * 1e-6)
        codes = np.rint(gain / steps).astype(np.int8).reshape(1, 1, 1, -1)
        builder = builder_for(rewriter, affine.layer)
        stored = builder.constant(codes, Quant.of(steps, 0, 3))
        weights = builder.add(graph.DequantizeOp, stored, layer="")
        rewriter.replace(op, op.remake(affine.as_depthwise(weights, builder)))


class TabulateScalarOperand(RewritePattern):
    """Arithmetic with one real number, such as dividing by 6, is a function of one code."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        for x, other in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
            codes, scalar = tensor_of(x), graph.constant_array(other)
            if scalar is None or scalar.size != 1:
                continue
            fits = scalar.dtype == np.float32 and codes.shape == op.tensor.shape
            if fits and codes.quant and op.tensor.quant and codes.dtype != "int16":
                every = all_codes(codes.dtype)
                arrays = [every if value is x else scalar.reshape(()) for value in op.operands]
                (entries,) = op.evaluate(arrays)
                y = builder_for(rewriter, op.layer).lookup(x, entries, op.tensor.element)
                rewriter.replace(op, [], [y])
                return


def _integer_bias(value: SSAValue, units: Array, step: float) -> Array | None:
    """A bias in the accumulator's units, unless that would move a result by half a `step`."""
    stored = graph.stored_value(value)
    codes, quant = graph.constant_array(stored), tensor_of(stored).quant
    in_units = quant and not any(quant.zero_points) and np.allclose(quant.scales, units, 1e-6, 0)
    if codes is not None and in_units:
        return codes.astype(np.int32)
    if (reals := graph.real_constant(value)) is None:
        return None
    bias = np.rint(reals / units)
    fits = (np.abs(bias) < 2**31).all() and (np.abs(bias * units - reals) < step / 2).all()
    return bias.astype(np.int32) if fits else None


class FuseWeightedLayer(RewritePattern):
    """Within one step: the sum is exact in integers, where the float one rounds."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        layer = _quantised_source(op)
        if not isinstance(layer, graph.WeightedOp):
            return
        x, weights = _codes(layer.input), layer.filter.owner
        if x is None or not isinstance(weights, graph.DequantizeOp):
            return
        quants = tensor_of(x).quant, weights.x.quant, op.tensor.quant
        if not (quants[0] and quants[1] and quants[2]) or weights.x.dtype not in ("int8", "uint8"):
            return
        if quants[1].axis not in (None, layer.CHANNEL_AXIS):
            return
        bias = _integer_bias(layer.bias, quants[0].scale * quants[1].scales, quants[2].scale)
        if bias is not None:
            operands = [x, weights.input, builder_for(rewriter).constant(bias)]
            rewriter.replace(op, _on_codes(layer, operands, op.tensor.element, rounding="even"))


@dataclass(frozen=True)
class FuseQdq(ModulePass):
    """Make integer operators of ONNX's QDQ groups, each within one step of its float group."""

    name = "graph-fuse-qdq"
    changes_values = True

    tables: bool = True
    """Whether a function of one code may become `graph.lookup`, which no model format has."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fusions = FuseDequantizeQuantize(), FuseWeightedLayer(), FuseRealOperator()
        simplify(
            op,
            RearrangeQuantizedWeights(),
            SinkDequantize(),
            HoistQuantize(),
            *fusions,
            RestoreSignedFactor(),
            TurnAffineIntoDepthwise(),
            *([TabulateScalarOperand(), TabulateChain()] if self.tables else []),
        )
