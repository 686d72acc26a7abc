"""Names for the values in printed IR, made from the source model's layer names.

Names are worked out when a module is printed, so passes need not maintain them.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from xdsl.ir import Operation, SSAValue

from . import dfg, graph, lir
from .ops import Op
from .structure import DataOp, ops_of

_MAX_STEM = 28
_WEIGHTED = re.compile(r"conv|dense|matmul|gemm", re.IGNORECASE)
_RELU = re.compile(r"relu", re.IGNORECASE)
_TENSORFLOW_NOISE = re.compile(
    r"StatefulPartitionedCall/|/(ReadVariableOp|resource|BatchNorm|act_quant|FakeQuant)\w*"
)
_NUMBERING = re.compile(r"(?:[_.]\d++){1,16}$")
_WEIGHTED_ROLES = {1: "w", 2: "bias", 3: "scales"}


@lru_cache(maxsize=4096)
def stem(layer: str) -> str:
    """A short identifier for a layer: `conv2d_1` for `model/relu/Relu;model/conv2d_1/Conv2D`."""
    fused = layer.split(";")
    # Of fused layers, take the one with weights, or else the first that is no activation.
    ranked = *filter(_WEIGHTED.search, reversed(fused)), *filterfalse(_RELU.search, fused), *fused
    path = _TENSORFLOW_NOISE.sub("", ranked[0])
    scopes = [scope for scope in path.split("/") if scope] or [""]
    if len(scopes) > 2 or (len(scopes) == 2 and scopes[1][0].isupper()):
        scopes.pop()  # The framework's name for the operator.
    # The outermost scope is the model's name. A numbered one tells the layer from the others.
    first = next((n for n in range(1, len(scopes)) if re.search(r"[_.]\d", scopes[n])), -1)
    text = "_".join(re.findall(r"[A-Za-z0-9]+", "_".join(scopes[first:])))
    if len(text) > _MAX_STEM:
        text = text[: _MAX_STEM + 1].rpartition("_")[0] or text[:_MAX_STEM]
    return f"t{text}" if text[:1].isdigit() else text


class UniqueNames:
    """Hands out `name`, then `name.1`, `name.2` and so on."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.counts = Counter[str]()

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self.counts[wanted] += 1
            name = f"{wanted}.{self.counts[wanted]}"
        self.taken.add(name)
        return name


def value_names(root: Operation) -> dict[SSAValue, str]:
    """A unique name for each result. A value that has a name hint keeps it."""
    derived = _derived_names(root)
    values = [result for op in root.walk() for result in op.results]
    hinted = {x: x.name_hint for x in values if x.name_hint and not _echoes(x, derived[x])}
    unique = UniqueNames()
    names: dict[SSAValue, str] = {value: unique.take(hint) for value, hint in hinted.items()}
    return names | {value: unique.take(derived[value]) for value in values if value not in names}


def _echoes(value: SSAValue, derived: str) -> bool:
    """Whether the hint is just the derived name, parsed back. xDSL drops the `_2` of `conv_2`."""
    return _NUMBERING.sub("", value.name_hint or "") == _NUMBERING.sub("", derived)


def _own_name(op: Operation) -> str:
    """After the operation's layer or port, or else after what it does."""
    params: Mapping[str, Any] = op.params if isinstance(op, Op) else {}
    kind = params["kernel"].name if "kernel" in params else params.get("operator", op.name)
    label = params.get("port") or params.get("layer", "")
    return stem(label) or stem(kind.rpartition(".")[2]) or "value"


def _role(op: Operation, index: int, default: str) -> str:
    """What an operation uses one of its inputs for."""
    kernel = op.params.get("kernel") if isinstance(op, Op) else None
    weighted = isinstance(op, graph.WeightedOp) or (kernel is not None and kernel.unit == "mac")
    return _WEIGHTED_ROLES.get(index, default) if weighted else default


def _derived_names(root: Operation) -> dict[SSAValue, str]:
    names: dict[SSAValue, str] = {}
    unread: set[SSAValue] = set()
    for op in root.walk():
        name = _own_name(op) if op.results else ""
        if isinstance(op, dfg.MoveOp) or (isinstance(op, lir.LayerOp) and op.operator == "move"):
            name += f".{op.params.get('memory', 'move')}"
        names |= dict.fromkeys(op.results, name)
        for index, operand in enumerate(op.operands):
            if operand in unread and op.results:
                unread.remove(operand)
                names[operand] = f"{name}.{_role(op, index, 'const')}"
        if isinstance(op, DataOp) and "port" not in op.params:
            unread.add(op.result)
        if isinstance(op, dfg.YieldOp) and isinstance(region := op.parent_op(), dfg.RegionOp):
            for result, value in zip(region.results, op.operands, strict=False):
                names[result] = f"{names.get(value, 'region')}.out"
    return names | _buffer_names(root)


def _buffer_names(root: Operation) -> dict[SSAValue, str]:
    """A buffer is named after its port, its writer, its reader or its copy, in that order."""
    written: dict[SSAValue, str] = {}
    read: dict[SSAValue, str] = {}
    copies: list[tuple[SSAValue, SSAValue]] = []
    for op in ops_of(root, lir.InstructionOp):
        inputs, outputs = ([buffer for buffer, _ in side] for side in op.accesses())
        if op.unit == "transfer":
            copies += zip(inputs, outputs, strict=False)
            continue
        layer = _own_name(owner) if isinstance(owner := op.source_layer.owner, Op) else "layer"
        for buffer in outputs:
            written.setdefault(buffer, f"{layer}.out")
        for index, buffer in enumerate(inputs):
            read.setdefault(buffer, f"{layer}.{_role(op, index, 'in')}")
    names = read | written
    for port in ops_of(root, lir.PortOp):
        names[port.buffer] = f"{_own_name(port)}.{port.name.removeprefix('lir.')}"
    origins = dict(names)
    for known, buffer in [*copies, *((target, source) for source, target in reversed(copies))]:
        if known in origins and buffer not in origins and isinstance(buffer.owner, lir.BufferOp):
            origins[buffer] = origins[known]
            names[buffer] = f"{origins[known]}.{stem(buffer.owner.memory) or 'copy'}"
    return names
