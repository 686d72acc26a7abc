"""Hands nodes to onnxruntime.

A node whose results have fixed shapes becomes one foreign operator. Otherwise its results are
opaque, and it waits: it joins the foreign operator of the first later node whose results do have
fixed shapes, or else a last one that gives the model's outputs.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.blobs import Blob
from ...dialects.graph import GraphBuilder
from ...dialects.tensors import Tensor, tensor_of
from ...isa.views import DType
from ...kernels.foreign import SIZES, call_runtime, onnx_session
from ...support.errors import NpucError, error_context
from ...support.limits import MAX_TENSOR_BYTES
from .loading import OLDEST_OPSET, all_nodes, dtype_for, layer_name, onnx, reads, schema_of, text
from .node import Value

_LONGEST_RETRY = 32
"""The most waiting nodes for which each new one asks onnxruntime again, in quadratic time."""
_LEAST_ROOM = 1 << 16


@dataclass(eq=False)
class Opaque:
    """A value without a fixed shape, or of a type that npuc lacks, and the node that makes it."""

    node: Any
    why: str
    inputs: dict[str, "Value | Opaque"] = field(default_factory=dict[str, Any])
    depth: int = 0


Scope = ChainMap[str, Value | Opaque]


class _Piece:
    """Some waiting nodes, as a model of their own."""

    def __init__(self, last: Sequence[Opaque], opsets: Mapping[str, int]) -> None:
        order: dict[Opaque, None] = {}
        stack = list(last)
        while stack:
            if (waiting := stack.pop()) not in order:
                order[waiting] = None
                stack += [x for x in waiting.inputs.values() if isinstance(x, Opaque)]
        self.members = sorted(order, key=lambda waiting: waiting.depth)
        self.nodes = [waiting.node for waiting in self.members]
        self.opsets = {**opsets, "": _least_opset(self.nodes, opsets.get("", OLDEST_OPSET))}
        self.inputs: dict[str, SSAValue] = {}
        self.constants: list[Any] = []
        sources = {name: x for waiting in self.members for name, x in waiting.inputs.items()}
        for name, value in sources.items():
            array = graph.constant_array(value) if isinstance(value, SSAValue) else value
            if isinstance(array, np.ndarray):
                self.constants.append(onnx.numpy_helper.from_array(array, text(name)))
            elif isinstance(value, SSAValue):
                self.inputs[name] = value

    def model(self, outputs: Sequence[str], declared: Sequence[Any] = ()) -> bytes:
        helper = onnx.helper
        inputs = [
            helper.make_tensor_value_info(
                text(name), helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), tensor.shape
            )
            for name, value in self.inputs.items()
            for tensor in [tensor_of(value)]
        ]
        ports = {port.name: port for port in declared}
        results = [ports.get(x, helper.make_empty_tensor_value_info(text(x))) for x in outputs]
        body = helper.make_graph(self.nodes, "foreign", inputs, results, self.constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(body, opset_imports=opsets, ir_version=10).SerializeToString()


def _least_opset(nodes: Sequence[Any], opset: int) -> int:
    """The oldest opset in which the nodes mean the same. onnxruntime lags behind the newest."""
    least = OLDEST_OPSET
    for node in all_nodes(nodes):
        schema = schema_of(node, opset)
        least = max(least, schema.since_version if schema else opset)
    return least


def _results(model: bytes) -> list[tuple[DType | None, list[int] | None]]:
    """The type and the shape of each output, as far as onnxruntime can tell without inputs."""
    described: list[tuple[DType | None, list[int] | None]] = []
    for number, port in enumerate(onnx_session(model).get_outputs()):
        name = port.type.removeprefix("tensor(").removesuffix(")").upper()
        dtype = dtype_for(getattr(onnx.TensorProto, name, 0))
        fixed = all(isinstance(size, int) and size > 0 for size in port.shape)
        if not port.shape:  # It says the same of a scalar and of an unknown rank.
            outputs = onnx.shape_inference.infer_shapes(model).graph.output
            inferred = outputs[number].type.tensor_type
            fixed = inferred.HasField("shape") and not inferred.shape.dim
        described.append((dtype, port.shape if fixed else None))
    return described


def _declared_ranks(model: bytes, ports: Sequence[Any]) -> list[Any]:
    """The output ranks that only the file declares. The writer needs them for a valid file."""
    unranked = {port.name for port in onnx_session(model).get_outputs() if not port.shape}
    return [
        onnx.helper.make_tensor_value_info(port.name, tensor.elem_type, [None] * rank)
        for port in ports
        if port.name in unranked and (rank := len((tensor := port.type.tensor_type).shape.dim))
    ]


class Delegate:
    def __init__(self, builder: GraphBuilder, opsets: Mapping[str, int]) -> None:
        self.builder, self.opsets = builder, opsets

    def add(self, node: Any, why: str, scope: Scope) -> None:
        inputs = {name: scope[name] for name in reads(node)}
        depth = 1 + max((x.depth for x in inputs.values() if isinstance(x, Opaque)), default=0)
        waiting = Opaque(node, why, inputs, depth)
        names = [name for name in node.output if name]
        scope.update(dict.fromkeys(names, waiting))
        if depth > _LONGEST_RETRY:
            return
        piece = _Piece([waiting], self.opsets)
        model = piece.model(names)
        with error_context(why):
            results = _results(model)
        if not all(dtype for dtype, _ in results):
            return
        if not piece.inputs and not any(map(_is_random, all_nodes(piece.nodes))):
            self.builder.reserve(
                sum(int(np.prod(shape or 0, dtype=object)) for _, shape in results)
            )
            scope.update(zip(names, call_runtime("onnxruntime", model, []), strict=True))
        elif all(shape is not None for _, shape in results):
            tensors = [Tensor(tuple(shape or ()), dtype) for dtype, shape in results if dtype]
            scope.update(zip(names, self._emit(piece, model, tensors, []), strict=True))

    def finish(self, ports: Sequence[Any], scope: Scope) -> dict[str, list[SSAValue]]:
        """The outputs that are still opaque: each a tensor, or a flat buffer and its sizes."""
        waiting = {port.name: x for port in ports if isinstance(x := scope.get(port.name), Opaque)}
        if not waiting:
            return {}
        piece = _Piece(list(waiting.values()), self.opsets)
        model = piece.model(list(waiting))
        if ranked := _declared_ranks(model, ports):
            model = piece.model(list(waiting), ranked)
        # Room for an index of every axis for each element read, which covers NonZero and NMS.
        read = sum(tensor_of(value).spec.size for value in piece.inputs.values())
        room = min(max(_LEAST_ROOM, 8 * read), MAX_TENSOR_BYTES // 8)
        groups: list[list[Tensor]] = []
        for name, (dtype, shape) in zip(waiting, _results(model), strict=True):
            if dtype is None:
                raise NpucError(f"output {text(name)!r} is not a tensor of a type that npuc has")
            sized = [Tensor((room,), dtype), Tensor(SIZES.shape, "int64")]
            groups.append(sized if shape is None else [Tensor(tuple(shape), dtype)])
        opened = [number for number, group in enumerate(groups) if len(group) > 1]
        values = iter(self._emit(piece, model, [t for group in groups for t in group], opened))
        return {name: [next(values) for _ in g] for name, g in zip(waiting, groups, strict=True)}

    def _emit(
        self, piece: _Piece, model: bytes, results: list[Tensor], opened: list[int]
    ) -> Sequence[SSAValue]:
        first = next((m for m in piece.members if m.depth), piece.members[0])
        op = graph.ForeignOp.assemble(
            list(piece.inputs.values()),
            results,
            operator=text(first.node.op_type),
            why=first.why,
            runtime="onnxruntime",
            model=Blob.of(model),
            open_results=opened,
            layer=layer_name(first.node),
        )
        return self.builder.insert(op).results


def _is_random(node: Any) -> bool:
    return text(node.op_type).startswith(("Random", "Bernoulli", "Multinomial", "Dropout"))
