"""The tensors of an ONNX graph that is being written, each in the order of axes that it has.

A transpose of the graph only changes that order, and a node is written when a reader needs another.
So a channels-first model comes out without the transposes that reading it brought in.
"""

import warnings
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.structure import ops_of
from ....dialects.tensors import Element, Quant, as_dtype, tensor_of
from ....kernels import Array, Shape
from ....kernels.packing import fits_int4
from ....kernels.rounding import NO_CLAMP, bounds
from ....support.errors import NpucError, NpucWarning
from ....support.limits import MAX_FILE_BYTES
from ...expansions import real_clamp
from ...writer import Emitter, Names, Writer
from ..fields import NEWEST_OPSET
from ..loading import onnx, subgraphs, type_code

OPSET = 13
"""An old one, because NPU vendors' tools lag behind ONNX."""
_IR_VERSION, _INT4_IR_VERSION = 7, 10
_MICROSOFT = "com.microsoft"
STAND_IN = "npuc.later"
CHANNELS_FIRST = (0, 3, 1, 2)

Order = Shape
"""Axis `i` of the ONNX tensor is axis `order[i]` of the graph's."""


class Stored(NamedTuple):
    name: str
    order: Order


def in_order(value: SSAValue) -> Order:
    return tuple(range(tensor_of(value).rank))


def arranged(values: Sequence[int], order: Order) -> list[int]:
    return [values[axis] for axis in order]


def long_axes(shape: Shape, order: Order) -> list[int]:
    """The axes above size 1. Two orders that agree on these have the same bytes."""
    return [axis for axis in order if shape[axis] > 1]


def integers(values: object) -> Array:
    return np.array(values, np.int64)


class OnnxWriter(Writer):
    FORMAT = f"ONNX opset {OPSET}"

    def __init__(self, module: ModuleOp, emitters: Mapping[type[Operation], Emitter]) -> None:
        super().__init__(module, emitters)
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.opsets, self.ir_version = {"": OPSET}, _IR_VERSION
        self.int4 = False
        """Whether weights that fit 4 bits are stored in them."""
        self.stored: dict[SSAValue, Stored] = {}
        self.open_shapes: dict[SSAValue, list[int | None] | None] = {}
        """The declared shapes of the results whose sizes depend on values."""
        self.later: dict[str, tuple[int, list[Any]]] = {}
        """By stand-in, the opset and nodes of each operator that needs a later one."""
        self.node_names = Names()
        self._forms: dict[tuple[SSAValue, Order, bool], str] = {}
        self._constants: dict[tuple[bytes, Shape, str], str] = {}

    def write_nodes(self) -> None:
        for op in ops_of(self.model, graph.StateOp):
            raise NpucError(f"ONNX has no state that lasts, such as {op.port!r}; write TFLite")
        for op in ops_of(self.model, graph.InputOp):
            self.stored[op.result] = Stored(op.port, in_order(op.result))
        self.write_layers()

    @contextmanager
    def subgraph(self) -> Generator[None]:
        """Inside it, `nodes` are those of a nested graph, which hides its tensors."""
        outer, self.nodes = (self.nodes, dict(self._forms)), []
        yield
        self.nodes, self._forms = outer

    def serialize(self) -> bytes:
        inputs = list(ops_of(self.model, graph.InputOp))
        outputs = [op for op in ops_of(self.model, graph.OutputOp) if not op.sizes]
        self._name_outputs(outputs, {op.port for op in inputs})
        if (size := sum(tensor.ByteSize() for tensor in self.initializers)) > MAX_FILE_BYTES * 0.99:
            raise NpucError(f"its weights take {size:,} bytes, and one ONNX file holds under 2 GiB")
        helper = onnx.helper
        sides = [list(map(self._declared, side)) for side in (inputs, outputs)]
        body = helper.make_graph(self.nodes, "main", *sides, self.initializers)
        opsets = [helper.make_opsetid(*entry) for entry in self.opsets.items()]
        model = helper.make_model(
            body, opset_imports=opsets, ir_version=self.ir_version, producer_name="npuc"
        )
        return (self._lifted(model) if self.later else model).SerializeToString()

    def _lifted(self, model: Any) -> Any:
        """Convert the model to the opset of the deferred operators, and put them in place."""
        opset = max(version for version, _ in self.later.values())
        message = f"an operator needs opset {opset}, in place of the usual {OPSET}"
        try:
            model = onnx.version_converter.convert_version(model, opset)
        except Exception:
            raise NpucError(f"{message}; the rest does not convert to that") from None
        warnings.warn(message, NpucWarning, stacklevel=2)
        nodes = list(model.graph.node)
        del model.graph.node[:]
        for node in nodes:
            model.graph.node.extend(self.later[node.name][1] if node.domain == STAND_IN else [node])
        kept = [entry for entry in model.opset_import if entry.domain != STAND_IN]
        del model.opset_import[:]
        model.opset_import.extend(kept)
        needed = onnx.helper.find_min_ir_version_for(kept, ignore_unknown=True)
        model.ir_version = max(needed, self.ir_version)
        return model

    def _declared(self, port: graph.InputOp | graph.OutputOp) -> Any:
        tensor = tensor_of(value := (*port.results, *port.operands)[0])
        if (shape := self.open_shapes.get(value, tensor.shape)) is None:
            message = f"the source declares no rank for {port.port!r}, and ONNX's checker needs one"
            warnings.warn(message, NpucWarning, stacklevel=2)
        return onnx.helper.make_tensor_value_info(port.port, type_code(tensor.dtype), shape)

    def _name_outputs(self, outputs: list[graph.OutputOp], inputs: set[str]) -> None:
        renamed: dict[str, str] = {}
        # A nested graph reads tensors by name too, so then the outputs are copies.
        nested = self.later or any(True for node in self.nodes for _ in subgraphs(node))
        for op in outputs:
            self.layer = op.port
            name = self.plain(op.value, in_order(op.value))
            if name == op.port:
                continue
            if op.port in inputs:
                raise NpucError(f"an input and an output are both named {op.port!r}")
            taken = name in inputs or name in renamed or name in self._constants.values()
            renamed[self.node("Identity", name) if taken or nested else name] = op.port
        for node in self.nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]

    def nodes_of(
        self,
        kind: str,
        inputs: Sequence[str | Array],
        count: int,
        role: str = "",
        **attributes: Any,
    ) -> list[str]:
        """The layer's own name goes to nodes without a `role`. Attributes of None are left out."""
        wish = f"{self.layer}/{role}" if role else self.layer
        outputs = [self.names.fresh(wish) for _ in range(count)]
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        domain, _, kind = kind.rpartition(".")
        name = self.node_names.fresh(wish)
        self.nodes.append(
            onnx.helper.make_node(kind, names, outputs, name, domain=domain or None, **attributes)
        )
        return outputs

    def node(self, kind: str, *inputs: str | Array, role: str = "", **attributes: Any) -> str:
        return self.nodes_of(kind, inputs, 1, role, **attributes)[0]

    def defer_last_node(self) -> None:
        """A stand-in holds its place until the model has been converted to the opset it needs."""
        node = self.nodes.pop()
        opset = next(n for n in range(OPSET, NEWEST_OPSET + 1) if onnx.defs.has(node.op_type, n))
        self.later[node.name], self.opsets[STAND_IN] = (opset, [node]), 1
        ends = node.input, node.output
        self.nodes.append(onnx.helper.make_node("Later", *ends, node.name, domain=STAND_IN))

    def constant(self, array: Array) -> str:
        key = array.tobytes(), array.shape, array.dtype.name
        if key not in self._constants:
            self._constants[key] = self._initializer(array)
        return self._constants[key]

    def _initializer(self, array: Array) -> str:
        name = self.names.fresh(f"{self.layer.rpartition(';')[2]}/constant")
        self.initializers.append(onnx.numpy_helper.from_array(array, name))
        return name

    def _coding(self, element: Element) -> tuple[Array, Array]:
        dtype, quant = element
        assert quant is not None
        if dtype not in ("int8", "uint8", "int16", "int32"):
            raise self.lacks(f"codes of {dtype}")
        shape = () if quant.axis is None else quant.scales.shape
        zeros = np.resize(np.array(quant.zero_points, dtype), shape)
        return quant.scales.astype(np.float32).reshape(shape), zeros

    def _conversion(self, kind: str, standard: bool) -> str:
        """Codes of 16 or 4 bits need opset 21, or else onnxruntime's operator of the same name."""
        if standard:
            return kind
        self.opsets.setdefault(_MICROSOFT, 1)
        return f"{_MICROSOFT}.{kind}"

    def dequantized(self, codes: str | Array, element: Element) -> str:
        axis = element.quant and element.quant.axis
        scale, zero = self._coding(element)
        packs = self.int4 and not isinstance(codes, str) and fits_int4(codes) and not zero.any()
        kind = self._conversion("DequantizeLinear", element.dtype != "int16" and not packs)
        if isinstance(codes, str):
            return self.node(kind, codes, scale, zero, role="dequantize", axis=axis)
        if packs:
            int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
            codes, zero, self.ir_version = codes.astype(int4), zero.astype(int4), _INT4_IR_VERSION
        # onnxruntime may convert weights and their zero points in place, so it cannot share them.
        inputs = self._initializer(codes), scale, self._initializer(zero)
        return self.node(kind, *inputs, role="dequantize", axis=axis)

    def quantized(self, reals: str, element: Element) -> str:
        if element.quant is None:
            return reals
        kind = self._conversion("QuantizeLinear", element.dtype != "int16")
        return self.node(kind, reals, *self._coding(element), role="quantize")

    def weights(self, array: Array, quant: Quant | None, axis: int | None = None) -> str:
        """A constant, dequantised if it is quantised. `axis` is the present axis of its scales."""
        if quant is None:
            return self.constant(array)
        moved = Quant(
            quant.scale_data, quant.zero_points, None if quant.axis is None else axis, quant.wide
        )
        return self.dequantized(array, Element(as_dtype(array.dtype.name), moved))

    def order(self, value: SSAValue) -> Order | None:
        """The value's axis order. None for a constant, which can be written in any order."""
        source = graph.stored_value(value)
        return self.stored[source].order if source in self.stored else None

    def stored_order(self, value: SSAValue) -> Order:
        """The axis order in which the value can be read without a transpose."""
        return self.order(value) or in_order(value)

    def real(self, value: SSAValue, order: Order) -> str:
        """The name of the value's real form. A constant gains leading axes if `order` has more."""
        if isinstance(value.owner, graph.DequantizeOp):
            return self.real(value.owner.input, order)
        if (tensor := tensor_of(value)).quant is None:
            return self.plain(value, order)
        if (value, order, True) not in self._forms:
            if value in self.stored:
                name = self.dequantized(self.plain(value, order), tensor.element)
            else:
                axis = (tensor.quant.axis or 0) + len(order) - tensor.rank
                moved = order.index(axis) if tensor.rank else None
                name = self.weights(_array(value, order), tensor.quant, moved)
            self._forms[value, order, True] = name
        return self._forms[value, order, True]

    def plain(self, value: SSAValue, order: Order) -> str:
        """The name of the value in this axis order, without dequantising."""
        if isinstance(value.owner, graph.DequantizeOp):
            return self.real(value, order)
        if value not in self.stored:
            return self.constant(_array(value, order))
        (name, present), tensor = self.stored[value], tensor_of(value)
        if order == present:
            return name
        if (value, order, False) not in self._forms:
            x = self.real(value, present)
            if long_axes(tensor.shape, order) == long_axes(tensor.shape, present):
                x = self.node("Reshape", x, integers(arranged(tensor.shape, order)), role="layout")
            else:
                x = self.node("Transpose", x, perm=list(map(present.index, order)), role="layout")
            self._forms[value, order, False] = self.quantized(x, tensor.element)
        return self._forms[value, order, False]

    def define(
        self, op: graph.LayerOp, order: Order, kind: str, *inputs: str | Array, **attributes: Any
    ) -> None:
        """Write the operator as one node, whose result has its axes in `order`."""
        self.finish(op, self.node(kind, *inputs, **attributes), order)

    def finish(self, op: graph.LayerOp, name: str, order: Order) -> None:
        """Clamp and quantise the real result `name`, and record it as the operator's result."""
        low, high = real_clamp(op) if isinstance(op, graph.ClampingOp) else NO_CLAMP
        dtype = "float32" if op.tensor.quant else op.tensor.dtype
        role = "" if isinstance(op, graph.ClampOp) else "activation"
        if (low, high, dtype) == (0, inf, "float32"):
            name = self.node("Relu", name, role=role)
        elif (low, high) != NO_CLAMP:
            ends = zip((low, high), bounds((low, high), dtype), strict=True)
            limits = ("" if abs(real) == inf else np.array(bound, dtype) for real, bound in ends)
            name = self.node("Clip", name, *limits, role=role)
        self.stored[op.result] = Stored(self.quantized(name, op.tensor.element), order)


def _array(value: SSAValue, order: Order) -> Array:
    array = graph.constant_array(value)
    assert array is not None
    if not array.ndim:
        return array
    whole = array.reshape((1,) * (len(order) - array.ndim) + array.shape)
    return np.ascontiguousarray(whole.transpose(order))
