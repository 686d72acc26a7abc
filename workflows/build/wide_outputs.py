"""Outputs as int32 in fixed point, for `disable_op_quantization`."""

from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...analysis.refusals import judge
from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import Element, Quant, tensor_of
from ...kernels import Array, Spec, evaluate
from ...kernels.elementwise import all_codes
from ...kernels.rounding import NO_CLAMP
from ...passes.graph.rewriting import apply_patterns
from ...passes.target import Target
from .log import BuildError, Code

_MOST_RADIX = 24
_MOST_SCALE = 2**24
"""The rounding `up` only shifts to the right, and its multiplier has 24 bits."""


def widen_outputs(
    module: ModuleOp, radix: int, target: Target, warn: Callable[[str], None]
) -> None:
    """Give each output `radix` fraction bits, or as many as fit if that is not positive."""
    for port in list(ops_of(module, graph.OutputOp)):
        codes = tensor_of(port.value)
        if codes.quant is None or codes.dtype not in ("int8", "uint8"):
            problem = f"output {port.port} is not 8-bit, so it cannot be made int32"
            raise BuildError(Code.UNSUPPORTED, problem)
        room = _room(port.value)
        bits = radix if radix > 0 else min(room, _MOST_RADIX)
        if not 0 <= bits <= min(room, 30):
            problem = f"op_radix is {bits}, and output {port.port} has room for {min(room, 30)}"
            raise BuildError(Code.SETTING, problem)
        builder = graph.GraphBuilder(port, port.port, eager=False)
        wide = _computed_wide(port.value, bits, target, builder)
        if wide is None:
            warn(f"output {port.port} is converted from its 8-bit codes, so it gains no precision")
            wide = _table(port.value, _reals(port.value), bits, builder)
        port.operands = [wide]
    apply_patterns(module, [])


def _reals(value: SSAValue) -> Array:
    """What each code stands for, from the least."""
    tensor = tensor_of(value)
    assert tensor.quant
    codes = all_codes(tensor.dtype).astype(np.float64)
    return (codes - tensor.quant.zero_point) * tensor.quant.scale


def _room(value: SSAValue) -> int:
    return 31 - int(np.frexp(np.abs(_reals(value)).max() + 0.5)[1])


def _fixed_point(radix: int) -> Element:
    return Element("int32", Quant.of(2.0**-radix))


def _table(value: SSAValue, reals: Array, radix: int, builder: graph.GraphBuilder) -> SSAValue:
    table = np.rint(reals.astype(np.float64) * 2.0**radix).astype(np.int32)
    return builder.lookup(value, table, _fixed_point(radix))


def _computed_wide(
    value: SSAValue, radix: int, target: Target, builder: graph.GraphBuilder
) -> SSAValue | None:
    """The value before it is rounded to 8 bits, or None if its layer cannot give that."""
    op, element = value.owner, _fixed_point(radix)
    if not isinstance(op, graph.LayerOp) or not value.has_one_use():
        return None
    if not op.x.dtype == op.tensor.dtype == "int8" or not op.x.quant:
        return None
    if isinstance(op, graph.ReshapeOp | graph.TransposeOp):
        x = _computed_wide(op.input, radix, target, builder)
        return x and builder.remake(op, x, element=element, layer=op.layer)
    if isinstance(op, graph.DenseOp | graph.ConvOp | graph.DepthwiseConvOp):
        return _wide_sums(op, radix, target, builder)
    if isinstance(op, graph.SoftmaxOp) and not op.log and op.clamp == NO_CLAMP:
        bits = min(_room(op.input), _MOST_RADIX)
        logits = _computed_wide(op.input, bits, target, builder) or op.input
        return builder.remake(op, logits, element=element, arithmetic="real", layer=op.layer)
    if (
        isinstance(op, graph.UnaryOp)
        and op.function in ("sigmoid", "tanh")
        and op.clamp == NO_CLAMP
    ):
        x = _reals(op.input).astype(np.float32)
        (y,) = evaluate(op.real_kernel(), [x], [Spec(x.shape, "float32")])
        return _table(op.input, y, radix, builder)
    return None


def _real_bounds(op: graph.ClampingOp) -> Array:
    """The range of the 8-bit result. It must stay, as it may be all that is left of a ReLU."""
    assert op.tensor.quant
    return (np.array(op.bounds, np.float64) - op.tensor.quant.zero_point) * op.tensor.quant.scale


def _wide_sums(
    op: graph.WeightedOp, radix: int, target: Target, builder: graph.GraphBuilder
) -> SSAValue | None:
    """A layer that the target rejects stays 8-bit, so that it can still be legalised."""
    x, weights = op.x.quant, tensor_of(op.filter).quant
    if not (x and weights) or judge(target, op, op.invocation()):
        return None
    if x.scale * weights.scales.max() * 2.0**radix >= _MOST_SCALE:
        return None
    clamp = tuple(np.rint(_real_bounds(op) * 2.0**radix).tolist())
    element = _fixed_point(radix)
    return builder.remake(op, element=element, rounding="up", clamp=clamp, layer=op.layer)
