"""What batching `graph` and `dfg` share.

Each value that depends on an input or a state becomes its samples, joined along the first axis.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ..dialects.blobs import Blob
from ..dialects.loops import LoopBoundary
from ..dialects.ops import Op
from ..dialects.structure import (
    ContainerOp,
    InputBase,
    OutputBase,
    SignatureOp,
    StateBase,
    UpdateBase,
    ops_of,
)
from ..dialects.tensors import Tensor, tensor_of
from ..kernels.base import require
from ..kernels.movement import Concat, Copy, Movement, Slice
from ..support.errors import NpucError, error_context
from ..support.limits import MAX_OPERATORS, require_batch_size
from .widening import widened


class Batcher:
    """An operator is widened if `can_widen`, and otherwise applied to each sample by itself."""

    def __init__(self, size: int) -> None:
        require_batch_size(size)
        self.size = size
        self.narrow: dict[SSAValue, Tensor] = {}
        """One sample of each batched value."""
        self.samples: dict[tuple[SSAValue, Block | None], list[SSAValue]] = {}
        self.joins: list[Operation] = []

    def computes(self, op: Op) -> bool:
        raise NotImplementedError

    def can_widen(self, op: Op, batched: set[SSAValue]) -> bool:
        """Asked before anything has changed."""
        raise NotImplementedError

    def move(
        self, kernel: Movement, operands: Sequence[SSAValue], result: Tensor, user: Op
    ) -> SSAValue:
        """Insert a slice, a concatenation or a reshape before `user`."""
        raise NotImplementedError

    def forwarded(self, op: Op) -> Sequence[tuple[SSAValue, SSAValue]]:
        """Pairs of an operand and the value that stands for it elsewhere."""
        return ()

    def run(self, model: ContainerOp) -> None:
        ops = list(ops_of(model, Op))
        require_batch_size(model.batch * self.size)
        batched, whole = self._plan(ops)
        model.batch *= self.size
        for op in ops:
            if isinstance(op, SignatureOp) and op.shape is not None:
                op.shape = widened(op.shape, self.size)
            if isinstance(op, OutputBase | UpdateBase) and op.value not in self.narrow:
                op.operands = [*op.operands[:-1], self._join([op.value] * self.size, op)]
            elif isinstance(op, InputBase | StateBase):
                self._widen_source(op)
            elif isinstance(op, LoopBoundary):
                self._widen_boundary(op)
            elif op in whole:
                self._widen(op.results[0])
            elif self.computes(op) and op.results[0] in batched:
                self._repeat(op)
            for operand, value in self.forwarded(op):
                if operand in self.narrow:
                    self._widen(value)
        for op in reversed(self.joins):
            if not op.results[0].uses:
                Rewriter.erase_op(op)

    def _plan(self, ops: Sequence[Op]) -> tuple[set[SSAValue], set[Op]]:
        batched: set[SSAValue] = set()
        whole: set[Op] = set()
        total = len(ops)
        for op in ops:
            if isinstance(op, OutputBase) and op.sizes:
                raise NpucError(
                    "the shape of an output depends on values, so its samples cannot be joined; "
                    "run them one at a time"
                )
            if isinstance(op, InputBase | StateBase):
                batched.add(op.result)
            elif isinstance(op, LoopBoundary):
                batched.update(op.results)
            elif self.computes(op) and not batched.isdisjoint(op.operands):
                with error_context(op.layer):
                    if len(op.results) == 1 and self.can_widen(op, batched):
                        whole.add(op)
                    else:
                        total += self.size * (1 + len(op.operands))
                batched.update(op.results)
            batched.update(value for operand, value in self.forwarded(op) if operand in batched)
        require(
            total <= MAX_OPERATORS,
            f"a batch of {self.size} needs {total:,} operators; the limit is {MAX_OPERATORS:,}",
        )
        return batched, whole

    def _wide(self, tensor: Tensor) -> Tensor:
        wide = tensor._replace(shape=widened(tensor.shape, self.size))
        wide.check()
        return wide

    def _widen(self, value: SSAValue) -> None:
        tensor = tensor_of(value)
        self.narrow[Rewriter.replace_value_with_new_type(value, self._wide(tensor).type)] = tensor

    def _widen_source(self, op: InputBase | StateBase) -> None:
        data = op.array.reshape(-1) if isinstance(op, StateBase) else None
        self._widen(op.result)
        if isinstance(op, StateBase) and data is not None:
            op.data = Blob.of(np.tile(data, self.size))

    def _widen_boundary(self, op: LoopBoundary) -> None:
        """All samples go through a loop together, each with its own copy of a shared operand."""
        op.operands = [
            x if x in self.narrow else self._join([x] * self.size, op) for x in op.operands
        ]
        for result in tuple(op.results):
            self._widen(result)

    def _repeat(self, op: Op) -> None:
        operands = zip(*(self._split(value, op) for value in op.operands), strict=True)
        copies = [op.assemble(sample, op.result_types, **op.params) for sample in operands]
        Rewriter.insert_op(copies, InsertPoint.before(op))
        results = zip(*(copy.results for copy in copies), strict=True)
        Rewriter.replace_op(op, [], [self._join(samples, op) for samples in results])

    def _split(self, value: SSAValue, user: Op) -> list[SSAValue]:
        if value not in self.narrow:
            return [value] * self.size
        key, tensor = (value, user.parent), self.narrow[value]
        if key not in self.samples:
            part = tensor._replace(shape=tensor.shape or (1,))
            rest, step = (0,) * (part.rank - 1), (1,) * part.rank
            cuts = [Slice(start=(k * part.shape[0], *rest), step=step) for k in range(self.size)]
            parts = [self.move(cut, [value], part, user) for cut in cuts]
            self.samples[key] = [self._reshaped(x, tensor, user) for x in parts]
        return self.samples[key]

    def _join(self, samples: Sequence[SSAValue], user: Op) -> SSAValue:
        tensor = tensor_of(samples[0])
        part = tensor._replace(shape=tensor.shape or (1,))
        parts = [self._reshaped(sample, part, user) for sample in samples]
        joined = self.move(Concat(axis=0), parts, self._wide(tensor), user)
        self.narrow[joined], self.samples[joined, user.parent] = tensor, list(samples)
        # If the next operator goes sample by sample too, nothing reads what was made here.
        made = [joined] if tensor.shape else [*parts, joined]
        self.joins += [x.owner for x in made if isinstance(x.owner, Operation)]
        return joined

    def _reshaped(self, value: SSAValue, tensor: Tensor, user: Op) -> SSAValue:
        return value if tensor_of(value) == tensor else self.move(Copy(), [value], tensor, user)
