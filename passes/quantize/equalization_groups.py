"""Tensors whose channels can be scaled together without changing what the model computes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import product
from math import inf

import numpy as np
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...kernels.rounding import NO_CLAMP
from .ranges import tensor_names

_SELF_GATED = ("hard_swish", "silu")
_GLU_GATES = ("silu", "gelu", "gelu_tanh")


@dataclass
class Group:
    values: list[SSAValue]
    producers: list[graph.WeightedOp] = field(default_factory=list[graph.WeightedOp])
    norms: list[graph.LayerNormOp] = field(default_factory=list[graph.LayerNormOp])
    """Their gains and shifts take the scales, which smooths a transformer's outlier channels."""
    readers: list[graph.WeightedOp] = field(default_factory=list[graph.WeightedOp])
    reading_norms: list[graph.LayerNormOp] = field(default_factory=list[graph.LayerNormOp])
    """They undo the scales before they normalise."""
    constants: list[tuple[graph.LayerOp, int]] = field(
        default_factory=list[tuple[graph.LayerOp, int]]
    )
    """The operands that are added in or looked up, such as embeddings."""
    gates: list[graph.UnaryOp] = field(default_factory=list[graph.UnaryOp])
    """Each hard swish and SiLU, or the sigmoid of one in pieces. They need their input unscaled."""
    ceiling: float = inf
    """The lowest upper clamp of any tensor in the group."""

    @property
    def channels(self) -> int:
        return tensor_of(self.values[0]).shape[-1]

    @property
    def is_stream(self) -> bool:
        """Whether only norms read it, as they do a transformer's residual stream."""
        return bool(self.reading_norms) and not self.readers

    def rescale(self, gains: Array) -> None:
        for op in self.producers:
            along = np.moveaxis(array_of(op.filter), op.CHANNEL_AXIS, -1) * gains
            _set(op, 1, np.moveaxis(along, -1, op.CHANNEL_AXIS))
            _set(op, 2, array_of(op.bias) * gains)
        for op, position in (*product(self.norms, (1, 2)), *self.constants):
            _set(op, position, array_of(op.operands[position]) * gains)
        for op in self.reading_norms:
            _set(op, 3, array_of(op.prescale) / gains)
        for op in self.readers:
            _set(op, 1, array_of(op.filter) / gains[input_channels(op)])
        for gate in self.gates:
            _undo_gains(gate, gains)


def array_of(value: SSAValue) -> Array:
    return np.asarray(graph.constant_array(value))


def input_channels(op: graph.WeightedOp) -> Array:
    """The input channel that each weight multiplies. It broadcasts to the filter's shape."""
    shape, channels = tensor_of(op.filter).shape, op.x.shape[-1]
    if isinstance(op, graph.DenseOp):
        return np.arange(shape[1])[None] % channels
    if isinstance(op, graph.DepthwiseConvOp):
        return (np.arange(shape[3]) // (shape[3] // channels)).reshape(1, 1, 1, -1)
    firsts = np.arange(shape[0]) // (shape[0] * shape[3] // channels) * shape[3]
    return (firsts[:, None] + np.arange(shape[3]))[:, None, None]


def _set(op: graph.LayerOp, position: int, array: Array) -> None:
    old = op.operands[position]
    op.operands[position] = graph.GraphBuilder(op, eager=False).constant(array.astype(np.float32))
    if not old.uses and isinstance(old.owner, graph.ConstantOp):
        Rewriter.erase_op(old.owner)


def _undo_gains(gate: graph.UnaryOp, gains: Array) -> None:
    """Insert a depthwise layer that undoes the gains for the gate, and does its hard sigmoid."""
    hard = gate.function == "hard_swish"
    divisor, shift, clamp = (6, 0.5, (0, 1)) if hard else (1, 0, NO_CLAMP)
    builder = graph.GraphBuilder(gate, f"{gate.layer.rpartition(';')[2]}/gate", eager=False)
    weights = builder.constant((1 / gains / divisor).astype(np.float32).reshape(1, 1, 1, -1))
    bias = builder.constant(np.full(len(gains), shift, np.float32))
    undone = builder.add(graph.DepthwiseConvOp, gate.input, weights, bias, clamp=clamp)
    if gate.function == "sigmoid":
        gate.operands = [undone]
        return
    factor = undone if hard else builder.unary("sigmoid", undone)
    gated = graph.MulOp.make(gate.input, factor, clamp=gate.clamp, layer=gate.layer)
    Rewriter.replace_op(gate, gated)


def _has_constants(op: graph.WeightedOp | graph.LayerNormOp) -> bool:
    fixed = all(graph.constant_array(x) is not None for x in op.operands[1:])
    return fixed and op.x.dtype == tensor_of(op.operands[1]).dtype == "float32"


def _is_gate(op: object) -> bool:
    if not isinstance(op, graph.UnaryOp) or op.x.rank != 4:
        return False
    user = op.result.get_user_of_unique_use()
    gates_its_input = isinstance(user, graph.MulOp) and op.input in user.operands
    return op.function in _SELF_GATED or (op.function == "sigmoid" and gates_its_input)


def _is_gating_factor(value: SSAValue, functions: Collection[str]) -> bool:
    """Whether it gates another tensor, as in squeeze-and-excitation or SwiGLU."""
    while isinstance(op := value.owner, graph.ReshapeOp):
        value = op.input
    return isinstance(op, graph.ClampingOp) and (op.title in functions or op.clamp == (0, 1))


def _scaled_alike(op: object) -> list[SSAValue]:
    """The operands that, when all are scaled by channel, scale the result in the same way."""
    if not isinstance(op, graph.LayerOp) or not op.operands or not op.tensor.rank:
        return []
    operands, last = list(op.operands), op.tensor.rank - 1
    match op:
        case graph.AddOp() | graph.SubOp() | graph.PoolOp() | graph.ResizeOp() | graph.ClampOp():
            passes = True
        case graph.ReshapeOp() | graph.ConcatOp():
            passes = True
        case graph.MulOp():
            bounded = [x for x in operands if _is_gating_factor(x, ("sigmoid",))]
            gates = bounded or [x for x in operands if _is_gating_factor(x, _GLU_GATES)]
            operands = [x for x in operands if x not in gates]
            passes = len(operands) == 1
        case graph.UnaryOp():
            passes = op.function == "leaky_relu" or (op.function in _SELF_GATED and _is_gate(op))
        case graph.GatherOp():
            operands, passes = operands[:1], op.axis != op.x.rank - 1
        case graph.MeanOp():
            passes = last not in op.axes
        case graph.PadOp():
            passes = op.value == 0
        case graph.SliceOp():
            passes = op.step[last] == 1
        case graph.TransposeOp():
            passes = op.permutation[last] == last
        case _:
            passes = False
    same_channels = all(tensor_of(x).shape[-1:] == op.tensor.shape[-1:] for x in operands)
    return operands if passes and same_channels else []


def _group_of(first: SSAValue) -> tuple[Group, bool]:
    """The group of a tensor, and whether only layers with weights produce and consume it."""
    group, closed, known = Group([first]), True, {first}
    for value in group.values:
        producer = value.owner
        linked = _scaled_alike(producer)
        if isinstance(producer, graph.WeightedOp) and _has_constants(producer):
            group.producers.append(producer)
        elif isinstance(producer, graph.LayerNormOp) and _has_constants(producer):
            group.norms.append(producer)
        else:
            closed &= bool(linked)
        if isinstance(producer, graph.LayerOp):
            fixed = [x for x in linked if isinstance(x.owner, graph.ConstantOp)]
            group.constants += (
                (producer, n) for n, x in enumerate(producer.operands) if x in fixed
            )
            linked = [x for x in linked if x not in fixed]
        if isinstance(producer, graph.ClampingOp):
            closed &= producer.clamp[0] in (0, -inf) and producer.clamp[1] > 0
            group.ceiling = min(group.ceiling, producer.clamp[1])
        for user in (use.operation for use in value.uses):
            if isinstance(user, graph.UnaryOp) and _is_gate(user):
                group.gates.append(user)
            if isinstance(user, graph.WeightedOp) and _has_constants(user):
                group.readers.append(user)
            elif isinstance(user, graph.LayerNormOp) and _has_constants(user):
                group.reading_norms.append(user)
            elif value in _scaled_alike(user):
                linked.append(user.results[0])
            else:
                closed &= _is_gate(user)
        group.values += [x for x in dict.fromkeys(linked) if x not in known]
        known.update(linked)
    between_weights = group.readers and not (group.constants or group.reading_norms)
    return group, closed and bool(group.is_stream or between_weights)


def closed_groups(model: graph.ModelOp) -> dict[str, Group]:
    """The groups that can be rescaled, by the name of each one's first tensor."""
    names, seen, groups = tensor_names(model), set[SSAValue](), dict[str, Group]()
    for op in ops_of(model, graph.LayerOp):
        scalable = isinstance(op, graph.WeightedOp | graph.LayerNormOp)
        if scalable and op.result not in seen and op.result in names:
            group, closed = _group_of(op.result)
            seen.update(group.values)
            groups |= {names[op.result]: group} if closed else {}
    return groups
