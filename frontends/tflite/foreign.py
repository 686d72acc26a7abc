"""Operators without a kernel of npuc's become `graph.foreign`, which LiteRT runs.

A tensor that npuc cannot hold (complex, or with a shape that depends on values) is *opaque*. Each
operator that reads one is foreign too, and takes the operators behind it into its own model.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.blobs import Blob
from ...dialects.tensors import Tensor, tensor_of
from ...kernels import Array, Shape
from ...kernels.base import require
from ...kernels.foreign import SIZES, call_runtime, litert_interpreter
from ...support.errors import NpucError
from ...support.limits import MAX_RANK
from .excerpt import Excerpt, Source
from .preflight import Preflight
from .scope import Scope
from .tensors import describe, has_type, has_zero_scale, stored_array

_CONTROL_FLOW = ("WHILE", "IF", "STABLEHLO_WHILE", "STABLEHLO_CASE")
SHAPED_BY_VALUES = ("WHERE", "UNIQUE")
_RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
_BLOCKWISE = ("DEQUANTIZE", "FULLY_CONNECTED", "QUANTIZE")
"""LiteRT's other kernels may take a blockwise tensor's codes for its values."""
_LEAST_ROOM = 1 << 14
"""The least buffer, in elements, for a result whose size has no known bound."""


class Piece(NamedTuple):
    """Operators that run in LiteRT together, and what they read."""

    positions: list[int]
    kinds: list[str]
    inputs: dict[int, SSAValue]
    constants: dict[int, Array]

    @property
    def branches(self) -> bool:
        """Whether it has control flow. Then it is not run while compiling, as it might not end."""
        return any(kind in _CONTROL_FLOW for kind in self.kinds)


class Fallback:
    def __init__(self, source: Source, preflight: Preflight, index: int, scope: Scope) -> None:
        self.source, self.preflight, self.index, self.scope = source, preflight, index, scope
        self.tensors, self.operators = scope.subgraph.tensors, scope.subgraph.operators

    def add(self, position: int, why: str) -> None:
        operator, scope = self.operators[position], self.scope
        require(operator.outputs, "npuc cannot run an operator that has no result")
        for number in (*operator.inputs, *operator.outputs):
            if number >= 0 and self.tensors[number].blocks and operator.kind not in _BLOCKWISE:
                name = self.tensors[number].name
                raise NpucError(f"it cannot take the BlockwiseQuantization of tensor {name!r}")
        piece = self._piece(position)
        shapes = self._shapes(piece, operator.outputs)
        scope.opaque |= {number: position for number in operator.outputs if number not in shapes}
        # LiteRT changes a variable tensor in place, so it is a result as well.
        for number in operator.inputs:
            if number in piece.inputs and self.tensors[number].variable:
                shapes[number] = tensor_of(piece.inputs[number]).shape
        if not shapes:
            return
        types = [describe(self.tensors[number], shape) for number, shape in shapes.items()]
        op = self._op(piece, list(shapes), types, why=why)
        if piece.inputs or piece.branches or any(kind in _RANDOM for kind in piece.kinds):
            results = list(scope.builder.insert(op).results)
        else:
            scope.builder.reserve(sum(tensor.bytes for tensor in types))
            arrays = zip(op.evaluate([]), types, strict=True)
            results = [scope.builder.constant(array, tensor.quant) for array, tensor in arrays]
        for number, result in zip(shapes, results, strict=True):
            scope.define(number, result)

    def open_output(self, number: int) -> Sequence[SSAValue]:
        """A flat buffer for an opaque tensor that is an output of the model, and its sizes."""
        piece, record = self._piece(self.scope.opaque[number]), self.tensors[number]
        describe(record, ())
        probed = [results[0].size for results in self._probe(piece, [number])]
        read = [tensor_of(value) for value in piece.inputs.values()]
        bound = sum(prod(tensor.shape) * min(tensor.rank + 1, MAX_RANK) for tensor in read)
        flat = describe(record, (max(_LEAST_ROOM, bound, *probed),))
        self.scope.builder.layer = record.name
        op = self._op(piece, [number], [flat, Tensor(SIZES.shape, "int64")], open_results=[0])
        return self.scope.builder.insert(op).results

    def _piece(self, last: int) -> Piece:
        scope, positions, pending = self.scope, {last}, [last]
        inputs: dict[int, SSAValue] = {}
        constants: dict[int, Array] = {}
        while pending:
            for number in (n for n in self.operators[pending.pop()].inputs if n >= 0):
                record = self.tensors[number]
                require(number not in scope.handles, "it cannot take a resource variable")
                if number in scope.opaque:
                    pending += {scope.opaque[number]} - positions
                    positions.add(scope.opaque[number])
                elif not scope.holds(number):
                    known = record.data is not None or 0 in record.shape
                    require(known, f"tensor {record.name!r} is read before any operator writes it")
                    if has_zero_scale(record):
                        stored_array(record)  # For the check of its size.
                elif record.data is not None and not record.variable:
                    scope.value(number)  # LiteRT would trust a wrong size.
                elif (array := graph.constant_array(scope.value(number))) is None:
                    inputs[number] = scope.value(number)
                else:
                    constants[number] = array
        ordered = sorted(positions)
        return Piece(ordered, [self.operators[p].kind for p in ordered], inputs, constants)

    def _model(self, piece: Piece, outputs: Sequence[int]) -> bytes:
        shapes = {number: tensor_of(value).shape for number, value in piece.inputs.items()}
        return Excerpt(self.source).build(
            self.index, piece.positions, shapes, piece.constants, outputs
        )

    def _op(
        self, piece: Piece, outputs: Sequence[int], types: Sequence[Tensor], **params: Any
    ) -> graph.ForeignOp:
        names = (self.operators[position].name for position in piece.positions)
        return graph.ForeignOp.assemble(
            list(piece.inputs.values()),
            types,
            operator="+".join(dict.fromkeys(names)),
            runtime="litert",
            model=Blob.of(self._model(piece, outputs)),
            layer=self.scope.builder.layer,
            **params,
        )

    def _probe(self, piece: Piece, outputs: Sequence[int]) -> list[list[Array]]:
        """The results for some made-up inputs."""
        if piece.branches:
            return []
        model, specs = self._model(piece, outputs), [tensor_of(v) for v in piece.inputs.values()]
        self.preflight.check(model, invoke=True)
        probes: list[list[Array]] = []
        for fill in (np.zeros, np.ones):
            with suppress(NpucError):
                probes.append(call_runtime("litert", model, [fill(*x.spec) for x in specs]))
        return probes

    def _shapes(self, piece: Piece, outputs: Sequence[int]) -> dict[int, Shape]:
        """The shapes of the results that npuc can hold."""
        for number in outputs:
            if has_type(record := self.tensors[number]):
                describe(record, tuple(max(size, 1) for size in record.shape))
        model = self._model(piece, outputs)
        self.preflight.check(model, invoke=not piece.inputs and not piece.branches)
        interpreter = litert_interpreter(model)
        shapes: dict[int, Shape | None] = {}
        for number, detail in zip(outputs, interpreter.get_output_details(), strict=True):
            if has_type(self.tensors[number]):
                try:
                    shapes[number] = interpreter.tensor(detail["index"])().shape
                except ValueError:  # LiteRT allocates it only once it has seen values.
                    shapes[number] = self._late_shape(piece, number)
        return {n: shape for n, shape in shapes.items() if shape is not None and 0 not in shape}

    def _late_shape(self, piece: Piece, number: int) -> Shape | None:
        """The file's shape, unless it is open or a trial contradicts it. Each run checks it."""
        record = self.tensors[number]
        seen = {results[0].shape for results in self._probe(piece, [number])}
        if not piece.inputs and seen:
            return seen.pop()
        is_open = -1 in record.signature or piece.kinds[-1] in SHAPED_BY_VALUES
        return None if is_open or seen - {record.shape} else record.shape
