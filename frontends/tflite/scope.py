"""The values of one subgraph's tensors, and the state that lasts between runs."""

from collections.abc import Hashable
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.blobs import Blob
from ...dialects.graph import GraphBuilder
from ...dialects.tensors import Tensor, tensor_of
from ...isa.tflite.schema import Subgraph
from ...kernels import Array
from ...support.errors import NpucError, error_context
from ..reader import Unsupported
from .tensors import describe, first_value, has_type, has_zero_scale, stored_array
from .weights import dequantize_blocks, without_zero_scales


class Variables:
    """Turns reads and writes in program order into one `graph.state` and one `graph.update`."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.initial: dict[Hashable, tuple[str, Tensor, Array]] = {}
        self.states: dict[Hashable, SSAValue] = {}
        self.written: dict[Hashable, SSAValue] = {}

    def read(self, key: Hashable) -> SSAValue:
        if key in self.written:
            return self.written[key]
        if key not in self.initial:
            raise NpucError("the variable is read before it has a value")
        if key not in self.states:
            name, tensor, array = self.initial[key]
            port = self.builder.unique("state", name)
            state = graph.StateOp.assemble((), [tensor], port=port, data=Blob.of(array))
            self.states[key] = self.builder.insert(state).results[0]
        return self.states[key]

    def settle(self) -> None:
        """Make the values that have been written so far the variables' initial values."""
        for key, value in self.written.items():
            if (array := graph.constant_array(value)) is None:
                raise NpucError("a variable's first value must be a constant")
            self.initial[key] = str(key), tensor_of(value), array
        self.written.clear()

    def finish(self) -> None:
        for key, state in self.states.items():
            if self.written.get(key, state) is not state:
                with error_context(f"variable {self.initial[key][0]!r}"):
                    value = self.builder.reinterpret(self.written[key], tensor_of(state).element)
                    self.builder.insert(graph.UpdateOp.assemble([state, value]))


class Scope:
    def __init__(self, subgraph: Subgraph, variables: Variables) -> None:
        self.subgraph, self.variables, self.builder = subgraph, variables, variables.builder
        self.values: dict[int, SSAValue] = {}
        self.decoded: dict[int, SSAValue] = {}
        self.handles: dict[int, str] = {}
        """The variable that each resource tensor stands for."""
        self.opaque: dict[int, int] = {}
        """The tensors that only LiteRT can hold, with the position of the operator behind each."""

    def holds(self, number: int) -> bool:
        """Whether the tensor can be a value of the graph."""
        record = self.subgraph.tensors[number]
        plain = has_type(record) and 0 not in record.shape and not has_zero_scale(record)
        return number in self.values or (plain and number not in self.opaque)

    def value(self, number: int) -> SSAValue:
        record = self.subgraph.tensors[number]
        if number in self.values:
            return self.values[number]
        if not self.holds(number):
            if record.blocks or has_zero_scale(record):
                form = "quantised by blocks" if record.blocks else "quantised with a scale of 0"
            else:
                form = "empty or of open shape" if has_type(record) else record.dtype
            raise Unsupported(f"{record.name!r} is {form}")
        if not record.variable:
            self.builder.reserve(describe(record).bytes if record.sparsity else 0)
            array = stored_array(record)
            self.values[number] = self.builder.constant(array, describe(record).quant)
            return self.values[number]
        if number not in self.variables.initial:
            tensor = describe(record)
            self.builder.reserve(tensor.bytes)
            start = np.full(tensor.shape, first_value(tensor), tensor.dtype)
            self.variables.initial[number] = record.name, tensor, start
        return self.variables.read(number)

    def weights(self, number: int) -> SSAValue:
        """A constant for a reader of its real values: blocks become floats, and no scale is 0."""
        record = self.subgraph.tensors[number]
        if record.data is None or not (record.blocks or has_zero_scale(record)):
            return self.value(number)
        if number not in self.decoded:
            self.builder.reserve(prod(record.shape) * (4 if record.blocks else 1))
            if record.blocks:
                reals = dequantize_blocks(record, record.blocks, self.subgraph.tensors)
                self.decoded[number] = self.builder.constant(reals)
            else:
                self.decoded[number] = self.builder.constant(*without_zero_scales(record))
        return self.decoded[number]

    def define(self, number: int, value: SSAValue) -> None:
        """Operators that only move codes take whatever quantisation their output declares."""
        record = self.subgraph.tensors[number]
        value = self.builder.reinterpret(value, describe(record, tensor_of(value).shape).element)
        (self.variables.written if record.variable else self.values)[number] = value
