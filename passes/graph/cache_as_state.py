"""A decoder's key-value cache becomes state, so that it stays in the program's memory."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.blobs import Blob
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...support.errors import NpucError
from .canonicalize import simplify

_PAST, _PRESENT = (re.compile(f"^{word}(_key_values?)?") for word in ("past", "present"))


class CachePorts(NamedTuple):
    past: graph.InputOp
    present: graph.OutputOp
    axis: int
    """Along which the tokens lie."""


def cache_ports(model: graph.ModelOp) -> list[CachePorts]:
    """Such as `past_key_values.0.key` with `present.0.key`, which is longer on one axis."""
    outputs = {_PRESENT.sub("past", op.port): op for op in ops_of(model, graph.OutputOp)}
    found: list[CachePorts] = []
    for past in (op for op in ops_of(model, graph.InputOp) if _PAST.match(op.port)):
        if (present := outputs.get(_PAST.sub("past", past.port))) is None:
            raise NpucError(f"the input {past.port!r} has no output of its name with `present`")
        before, after = past.tensor.shape, tensor_of(present.value).shape
        axes = [n for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b]
        if len(before) != len(after) or len(axes) != 1 or before[axes[0]] > after[axes[0]]:
            raise NpucError(f"{present.port!r} must be {past.port!r} with tokens added on one axis")
        found.append(CachePorts(past, present, axes[0]))
    return found


def _stored_forms(past: SSAValue, present: SSAValue) -> tuple[SSAValue, SSAValue]:
    """The codes, if the model quantises what it takes exactly as it had what it gives."""
    reader, codes = past.get_user_of_unique_use(), graph.stored_value(present)
    same = (
        isinstance(reader, graph.QuantizeOp) and reader.tensor.element == tensor_of(codes).element
    )
    return (reader.results[0], codes) if reader and same else (past, present)


@dataclass(frozen=True)
class CacheAsState(ModulePass):
    """Make a state of each `past…` input, and update it with the end of its `present…` output.

    The newest token comes last, so the caller's mask must hide the start until the cache is full.
    """

    name = "graph-cache-as-state"
    changes_values = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, graph.ModelOp)
        for past, present, axis in cache_ports(model):
            old, new = _stored_forms(past.result, present.value)
            tensor, length = tensor_of(old), tensor_of(new).shape[axis]
            empty = np.full(tensor.shape, tensor.quant.zero_point if tensor.quant else 0)
            data = Blob.of(empty.astype(tensor.dtype))
            state = graph.StateOp.assemble((), [tensor], port=past.port, data=data)
            old.replace_all_uses_with(graph.GraphBuilder(past).insert(state).result)
            builder = graph.GraphBuilder(present, present.port)
            kept = builder.take(new, axis, range(length - tensor.shape[axis], length))
            Rewriter.replace_op(present, graph.UpdateOp.assemble([state.result, kept]))
            for reader in [use.operation for use in past.result.uses]:
                Rewriter.erase_op(reader)
            Rewriter.erase_op(past)
        simplify(op)
