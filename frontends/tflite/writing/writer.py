"""The tensors, ports and variables of a TFLite file that is being written."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.structure import ops_of
from ....dialects.tensors import Quant, Tensor, tensor_of
from ....isa.tflite.schema import Signature
from ....kernels import Array
from ....kernels.packing import fits_int4, pack_int4
from ....kernels.rounding import NO_CLAMP, Clamp, bounds
from ....support.errors import NpucError
from ...writer import Emitter, Expansion, Writer
from ..node import ACTIVATIONS
from ..tensors import stored_clamp
from . import litert
from .packing import OperatorEntry, SubgraphEntry, TensorEntry, pack
from .rank_reduction import on_fewer_axes
from .versions import version_of


def clamps_to(op: graph.ClampingOp, real: Clamp) -> bool:
    return bounds(stored_clamp(real, op.tensor.element), op.tensor.dtype) == op.bounds


def activation(op: graph.ClampingOp) -> int | None:
    """The code of the fused activation that gives its clamp, if one does."""
    return next((code for code, real in ACTIVATIONS.items() if clamps_to(op, real)), None)


def is_unclamped(op: graph.ClampingOp) -> bool:
    return clamps_to(op, NO_CLAMP)


class TfliteWriter(Writer):
    FORMAT = "TFLite"

    def __init__(
        self,
        module: ModuleOp,
        emitters: Mapping[type[Operation], Emitter],
        subgraphs: list[SubgraphEntry] | None = None,
    ) -> None:
        super().__init__(module, emitters)
        self.appends = subgraphs is not None
        """Whether the model becomes a part of another file, which keeps its state for it."""
        self.subgraphs = subgraphs or [SubgraphEntry("main")]
        self.main = self.subgraphs[0]
        self.int4 = False
        """Whether filters that fit 4 bits are stored in them."""
        self.numbers: dict[SSAValue, int] = {}
        self._handles: dict[SSAValue, int] = {}
        self._initialiser = SubgraphEntry("initialise")

    def run(self) -> bytes:
        for op in ops_of(self.model, graph.InputOp):
            self.numbers[op.result] = self.main.add(_entry(op.port, op.tensor))
            self.main.inputs.append(self.numbers[op.result])
        self.write_layers()
        for op in ops_of(self.model, graph.OutputOp):
            if not op.sizes:
                self._output(op)
        updates = [op for op in ops_of(self.model, graph.UpdateOp) if op not in self.written]
        # Every old value is read before the first is replaced.
        for op, value in [(op, self.number(op.value)) for op in updates]:
            self.main.operators.append(
                OperatorEntry("ASSIGN_VARIABLE", [self._handle(op.state), value], [])
            )
        if self._handles:
            self.main.call_once(len(self.subgraphs))
            self.subgraphs.append(self._initialiser)
        return pack(self.subgraphs, self._signature())

    def append(self, inputs: Sequence[int]) -> list[int]:
        """Gives the tensors of the outputs."""
        given = (op.result for op in ops_of(self.model, graph.InputOp))
        self.numbers.update(zip(given, inputs, strict=True))
        self.write_layers()
        outputs: list[int] = []
        for op in ops_of(self.model, graph.OutputOp):
            outputs.append(self.own_tensor(op.value, (*inputs, *outputs)))
        return outputs

    def lacks(self, what: str, way_out: str = "") -> NpucError:
        way_out = "compile to an .enf file" if self.appends else way_out
        return super().lacks(what, way_out) if way_out else super().lacks(what)

    def own_tensor(self, value: SSAValue, ports: Sequence[int]) -> int:
        number = self.number(value)
        shared = number in ports or self.main.tensors[number].data
        return self.reshape(number, tensor_of(value)) if shared else number

    @contextmanager
    def subgraph(self, role: str, inputs: Sequence[Tensor]) -> Generator[int]:
        """Inside it, `main` is a new subgraph with such inputs. Gives that subgraph's number."""
        outer = self.main, self.numbers
        self.main, self.numbers = SubgraphEntry(self.names.fresh(f"{self.layer}/{role}")), {}
        self.subgraphs.append(self.main)
        self.main.inputs += map(self.fresh, inputs)
        yield len(self.subgraphs) - 1
        self.main, self.numbers = outer

    def variable_copy(self, value: SSAValue) -> int:
        """For an operator that changes its state in place."""
        number = self.reshape(value, tensor_of(value))
        self.main.tensors[number].variable = True
        return number

    def _signature(self) -> Signature:
        def named(
            ports: Iterable[graph.InputOp | graph.OutputOp], numbers: list[int]
        ) -> dict[str, int]:
            names: dict[str, int] = {}
            for op, number in zip(ports, numbers, strict=True):
                name = op.signature_name or op.port
                names[self.names.fresh(name) if name in names else name] = number
            return names

        inputs = named(ops_of(self.model, graph.InputOp), self.main.inputs)
        outputs = (op for op in ops_of(self.model, graph.OutputOp) if not op.sizes)
        return Signature(self.model.signature, 0, inputs, named(outputs, self.main.outputs))

    def _output(self, op: graph.OutputOp) -> None:
        self.number(op.value)  # A constant or a state is named after the layer before.
        self.layer = op.port
        number = self.own_tensor(op.value, (*self.main.inputs, *self.main.outputs))
        self.main.tensors[number].name = op.port
        self.main.outputs.append(number)

    def _handle(self, state: SSAValue) -> int:
        if state not in self._handles:
            op = state.owner
            assert isinstance(op, graph.StateOp)
            for subgraph in (self._initialiser, self.main):
                self._handles[state] = subgraph.handle(op.port)
            first = self._initialiser.add(_entry(f"{op.port}/initial", op.tensor, op.array))
            self._initialiser.operators.append(
                OperatorEntry("ASSIGN_VARIABLE", [first - 1, first], [])
            )
        return self._handles[state]

    def number(self, value: SSAValue) -> int:
        """Constants and states are written when they are first read."""
        if value not in self.numbers:
            op = value.owner
            if isinstance(op, graph.StateOp):
                self.numbers[value] = self.emit("READ_VARIABLE", [self._handle(value)], op.tensor)
            else:
                assert isinstance(op, graph.ConstantOp)
                self.numbers[value] = self.constant(op.array, op.tensor.quant)
                users = (use.operation for use in value.uses)
                filters = all(
                    isinstance(x, graph.ConvOp | graph.DenseOp) and x.filter is value for x in users
                )
                if self.int4 and filters and fits_int4(op.array):
                    entry = self.main.tensors[self.numbers[value]]
                    entry.dtype, entry.data = "int4", pack_int4(op.array).tobytes()
        return self.numbers[value]

    def constant(self, array: Array, quant: Quant | None = None) -> int:
        name = self.names.fresh(f"{self.layer.rpartition(';')[2]}/constant")
        return self.main.add(
            TensorEntry(name, array.shape, array.dtype.name, quant, array.tobytes())
        )

    def integers(self, values: Any) -> int:
        return self.constant(np.array(values, np.int32))

    def fresh(self, tensor: Tensor) -> int:
        return self.main.add(_entry(self.names.fresh(self.layer), tensor))

    def emit_many(
        self,
        kind: str,
        inputs: Sequence[SSAValue | int],
        results: Sequence[Tensor],
        table: str = "",
        **options: Any,
    ) -> list[int]:
        numbers = [x if isinstance(x, int) else self.number(x) for x in inputs]
        outputs = list(map(self.fresh, results))
        data = self.main.tensors[numbers[0]].dtype
        for dtype in (data, results[0].dtype) if kind == "CAST" else (data,):
            if not litert.takes(kind, dtype):
                raise self.lacks(f"{kind} of {dtype}")
        entry = OperatorEntry(kind, numbers, outputs, 1, table and f"{table}Options", options)
        entry.version = version_of(entry, self.main.tensors)
        self.main.operators.append(entry)
        return outputs

    def emit(
        self,
        kind: str,
        inputs: Sequence[SSAValue | int],
        result: Tensor,
        table: str = "",
        **options: Any,
    ) -> int:
        return self.emit_many(kind, inputs, [result], table, **options)[0]

    def define(
        self,
        op: graph.LayerOp,
        kind: str,
        inputs: Sequence[SSAValue | int],
        table: str = "",
        **options: Any,
    ) -> Expansion | None:
        """Writes the operator, or says what to write instead if it has too many axes."""
        if instead := on_fewer_axes(op, kind):
            return instead
        self.numbers[op.result] = self.emit(kind, inputs, op.tensor, table, **options)
        return None

    def reshape(self, x: SSAValue | int, result: Tensor) -> int:
        return self.emit("RESHAPE", [x, self.integers(result.shape)], result)


def _entry(name: str, tensor: Tensor, array: Array | None = None) -> TensorEntry:
    data = b"" if array is None else array.tobytes()
    return TensorEntry(name, tensor.shape, tensor.dtype, tensor.quant, data)
