"""Operators that rearrange elements. Operands and result share one element type."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.interfaces import HasCanonicalizationPatternsInterface
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, var_operand_def
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...kernels import Kernel, Shape, indexing, movement
from ...kernels.base import require
from ...kernels.windows import Pair
from ..ops import joined_layers, param, tensors_of
from .base import Invocation, LayerOp, OneInputOp, require_per_tensor, require_same_dtype
from .model import InputOp

__all__ = [
    "BlocksOp", "BroadcastOp", "ConcatOp", "GatherNdOp", "GatherOp", "MovementOp", "PadOp",
    "ReinterpretOp", "ReshapeOp", "SliceOp", "TransposeOp",
]  # fmt: skip


class MovementOp(LayerOp):
    KERNEL: ClassVar[type[movement.Movement]]

    @property
    def data(self) -> Sequence[SSAValue]:
        """The operands whose elements it moves. They come first."""
        return self.operands

    def kernel(self) -> movement.Movement:
        return self.make_kernel(self.KERNEL)

    def infer_shape(self) -> Shape:
        return self.kernel().output_shape([tensor.spec for tensor in tensors_of(self.operands)])

    def invocation(self) -> Invocation:
        return Invocation(self.kernel(), self.operands)


class SizedOp(OneInputOp, MovementOp):
    """The result's shape is given, not inferred."""

    def infer_shape(self) -> Shape:
        require(self.results, "it needs a `shape`")
        self.kernel().check([self.x.spec], self.tensor.spec._replace(dtype=self.x.dtype))
        return self.tensor.shape


@irdl_op_definition
class ReshapeOp(SizedOp, HasCanonicalizationPatternsInterface):
    """The same elements in the same order, under the result's shape."""

    name = "graph.reshape"
    KERNEL: ClassVar[type[movement.Movement]] = movement.Copy

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (MergeReshapes(),)

    def is_identity(self) -> bool:
        return True


@irdl_op_definition
class ReinterpretOp(OneInputOp, MovementOp, HasCanonicalizationPatternsInterface):
    """The same codes under another quantisation, or none."""

    name = "graph.reinterpret"
    KERNEL: ClassVar[type[movement.Movement]] = movement.Copy

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (MergeReinterprets(), GiveInputItsQuantisation())

    def is_identity(self) -> bool:
        return True

    def check_elements(self) -> None:
        require_same_dtype(self.x, self.tensor)
        require_per_tensor("result", self.tensor)


@irdl_op_definition
class SliceOp(SizedOp):
    """Along each axis, as many elements as the result has, from `start` in steps of `step`."""

    name = "graph.slice"
    KERNEL: ClassVar[type[movement.Movement]] = movement.Slice

    start: tuple[int, ...] = param()
    step: tuple[int, ...] = param()

    def is_identity(self) -> bool:
        return all(step == 1 for step in self.step)

    def split(self) -> "tuple[int, list[SliceOp]] | None":
        """The axis and the slices in order, if this is one of several that share out the input."""
        cut = [axis for axis, size in enumerate(self.x.shape) if self.tensor.shape[axis] != size]
        if len(cut) != 1:
            return None
        axis, size = cut[0], self.x.spec.size
        parts = {
            op.start[axis]: op
            for op in (use.operation for use in self.input.uses)
            if isinstance(op, SliceOp) and set(op.step) == {1}
            if op.tensor.spec.size * self.x.shape[axis] == size * op.tensor.shape[axis]
        }
        ordered, end = list[SliceOp](), 0
        while end in parts:
            ordered.append(parts[end])
            end += parts[end].tensor.shape[axis]
        return (axis, ordered) if end == self.x.shape[axis] and self in ordered else None


@irdl_op_definition
class TransposeOp(OneInputOp, MovementOp, HasCanonicalizationPatternsInterface):
    """Axis `i` of the result is axis `permutation[i]` of the input."""

    name = "graph.transpose"
    KERNEL: ClassVar[type[movement.Movement]] = movement.Transpose

    permutation: tuple[int, ...] = param()

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (MergeTransposes(), TurnTransposeIntoReshape())


@irdl_op_definition
class PadOp(OneInputOp, MovementOp, HasCanonicalizationPatternsInterface):
    """Adds elements before and after each axis. `value` is as stored: a code, if quantised."""

    name = "graph.pad"
    KERNEL: ClassVar[type[movement.Movement]] = movement.Pad

    before: tuple[int, ...] = param()
    after: tuple[int, ...] = param()
    value: float = param(0.0)

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (MergePads(),)

    def is_identity(self) -> bool:
        return True


@irdl_op_definition
class ConcatOp(MovementOp):
    """Joins tensors along an axis."""

    name = "graph.concat"
    KERNEL: ClassVar[type[movement.Movement]] = movement.Concat

    inputs = var_operand_def(TensorType)

    axis: int = param()

    def is_identity(self) -> bool:
        return True


@irdl_op_definition
class BroadcastOp(SizedOp):
    """Repeats the input along its axes of size 1, up to the result's shape."""

    name = "graph.broadcast"
    KERNEL: ClassVar[type[movement.Movement]] = indexing.Broadcast


@irdl_op_definition
class BlocksOp(OneInputOp, MovementOp):
    """Moves each block of pixels into the channels or the batch, or back."""

    name = "graph.blocks"
    KERNEL: ClassVar[type[movement.Movement]] = indexing.Blocks

    direction: indexing.Direction = param()
    block: Pair = param()
    channels_major: bool = param(False)
    """Whether a channel's whole block lies together in the depth (ONNX's CRD mode)."""

    @property
    def title(self) -> str:
        return self.direction


class IndexedOp(MovementOp):
    """A negative index counts from the end. One outside the input is an error at run time."""

    input = operand_def(TensorType)
    indices = operand_def(TensorType)

    @property
    def data(self) -> Sequence[SSAValue]:
        return [self.input]

    def check_elements(self) -> None:
        self.require_result_element(self.input)
        self.kernel().verify([x.spec for x in tensors_of(self.operands)], [self.tensor.spec])


@irdl_op_definition
class GatherOp(IndexedOp):
    """Picks along one axis, whose place the axes of `indices` take."""

    name = "graph.gather"
    KERNEL: ClassVar[type[movement.Movement]] = indexing.Gather

    axis: int = param()


@irdl_op_definition
class GatherNdOp(IndexedOp):
    """Picks by the coordinates along the last axis of `indices`, after `batch_axes` shared axes."""

    name = "graph.gather_nd"
    KERNEL: ClassVar[type[movement.Movement]] = indexing.GatherNd

    batch_axes: int = param(0)


MOVEMENT_OPERATORS: dict[type[Kernel], type[MovementOp]] = {
    op.KERNEL: op for op in (ConcatOp, ReshapeOp, SliceOp, TransposeOp)
}
"""For the kernels that passes insert, the operators that have the same parameters."""


def moves_elements(shape: Shape, permutation: Sequence[int]) -> bool:
    moved = [axis for axis in permutation if shape[axis] > 1]
    return moved != sorted(moved)


class MergeReshapes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ReshapeOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, ReshapeOp):
            rewriter.replace(op, op.remake(first.input, layer=joined_layers(first, op)))


class MergeTransposes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TransposeOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, TransposeOp):
            both = [first.permutation[axis] for axis in op.permutation]
            layer = joined_layers(first, op)
            rewriter.replace(op, op.remake(first.input, permutation=both, layer=layer))


class MergeReinterprets(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ReinterpretOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, ReinterpretOp):
            rewriter.replace(op, op.remake(first.input))


class GiveInputItsQuantisation(RewritePattern):
    """An ONNX input of plain integers learns its scale from its one reader."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ReinterpretOp, rewriter: PatternRewriter, /) -> None:
        port = op.input.owner
        if isinstance(port, InputOp) and not op.x.quant and op.input.has_one_use():
            coded = rewriter.replace_value_with_new_type(op.input, op.result.type)
            rewriter.replace(op, [], [coded])


class TurnTransposeIntoReshape(RewritePattern):
    """Moving axes of size 1 moves no element."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TransposeOp, rewriter: PatternRewriter, /) -> None:
        if not moves_elements(op.x.shape, op.permutation):
            reshape = ReshapeOp.make(op.input, shape=op.tensor.shape, layer=op.layer)
            rewriter.replace(op, reshape)


class MergePads(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: PadOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, PadOp) and first.value == op.value:
            before = [a + b for a, b in zip(first.before, op.before, strict=True)]
            after = [a + b for a, b in zip(first.after, op.after, strict=True)]
            layer = joined_layers(first, op)
            rewriter.replace(op, op.remake(first.input, before=before, after=after, layer=layer))
