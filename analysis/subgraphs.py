"""The host's share of a program as `graph` models, for an emitter to write in a source format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer

from ..dialects import graph, lir
from ..dialects.blobs import Blob
from ..dialects.graph.builder import GraphBuilder
from ..dialects.graph.movement import MOVEMENT_OPERATORS
from ..dialects.structure import container_of, ops_of
from ..dialects.syntax import format_value
from ..dialects.tensors import Element, Tensor, tensor_of
from ..isa.views import View, packed_strides
from ..kernels import Kernel, Spec, build_kernel
from ..kernels.base import require
from ..planning.layouts import rearrangement
from ..support.errors import NpucError, error_context

Operand = tuple[SSAValue, View]
"""A `lir.buffer` and a view of it. `lir.placed_view` gives its memory and address."""

_KEEP_SOURCE = "for this output, a pass that changes a host kernel must change its source too"


@dataclass(frozen=True)
class HostSubgraph:
    """Consecutive host instructions, and a model that computes what they do."""

    instructions: tuple[lir.HostOp, ...]
    module: ModuleOp
    """A `graph.model`, with its weights and quantised types."""
    inputs: tuple[Operand, ...]
    """For each input of the model, in order."""
    outputs: tuple[Operand, ...]
    """For each output of the model: the results that the rest of the program reads."""
    tensors: dict[SSAValue, Operand]
    """For each value of the model but its constants. A free reshape or transpose is an operator
    of the model, and its result is another view of its operand's bytes."""


def host_subgraphs(module: ModuleOp) -> list[HostSubgraph]:
    """One for each run of host instructions in an inference of a gir or lir module, in order.

    A run also ends before an instruction that reads an earlier one's result through a view that is
    no reshape or transpose of it. Raises `NpucError` if an instruction has lost its operator, or
    if a pass has changed the instruction so that its operator no longer computes the same.
    """
    program = container_of(module, lir.ProgramOp)
    stream = (op for x in program.commands("run") for op in ops_of(x, lir.InstructionOp))
    found: list[HostSubgraph] = []
    for on_host, run in groupby(stream, lambda op: isinstance(op, lir.HostOp)):
        if on_host:
            found += _subgraphs([op for op in run if isinstance(op, lir.HostOp)])
    return found


def _subgraphs(run: Sequence[lir.HostOp]) -> Iterator[HostSubgraph]:
    outliner = _Outliner()
    for op in run:
        if not outliner.can_add(op):
            yield outliner.finish()
            outliner = _Outliner()
        with error_context(layer := getattr(op.source_layer.owner, "layer", "")):
            outliner.add(op, layer)
    yield outliner.finish()


def _constant_data(buffer: SSAValue, view: View) -> Blob | None:
    """The operand's content, if it is a whole constant."""
    op = lir.buffer_of(buffer)
    whole = op.size == view.bytes and view.strides == packed_strides(view.shape, view.dtype)
    return op.data if whole else None


def _check_source(op: graph.ComputeOp, kernel: Kernel, data: Sequence[Blob | None]) -> None:
    """Raise `NpucError` unless `op` becomes `kernel`, with the constant operands in `data`."""
    with error_context("its source"):
        op.verify()
        derived, operands = op.invocation()
    same_constants = len(operands) == len(data) and all(
        blob is None or not isinstance(x, np.ndarray) or Blob.of(x) == blob
        for x, blob in zip(operands, data, strict=True)
    )
    # As text, parameters that are NaN compare equal.
    expected, given = (
        format_value(build_kernel(x.name, x.parameters()), Printer()) for x in (derived, kernel)
    )
    require(expected == given, f"its source gives {expected}, not {given}; {_KEEP_SOURCE}")
    require(same_constants, f"its source gives {expected} with other constants; {_KEEP_SOURCE}")


class _Outliner:
    """Turns instructions on buffers back into operators on values."""

    def __init__(self) -> None:
        self.builder = GraphBuilder(eager=False)
        self.instructions: list[lir.HostOp] = []
        self.tensors: dict[SSAValue, Operand] = {}
        self.inputs: dict[Operand, SSAValue] = {}
        self.results: list[SSAValue] = []
        self.latest: dict[SSAValue, SSAValue] = {}
        """For each buffer, the last result that was written to it."""
        self.constants: dict[tuple[Blob, Tensor], SSAValue] = {}

    def can_add(self, op: lir.HostOp) -> bool:
        return all(
            buffer not in self.latest or rearrangement(self.tensors[self.latest[buffer]][1], view)
            for buffer, view in op.accesses()[0]
        )

    def add(self, op: lir.HostOp, layer: str) -> None:
        reads, writes = op.accesses()
        data = [_constant_data(*operand) for operand in reads]
        self.builder.layer = layer
        if isinstance(op.parent_op(), lir.RepeatOp) or not (
            op.source or type(op.kernel) in MOVEMENT_OPERATORS
        ):
            raise NpucError(
                f"the host's {op.kernel.name} has no graph operator, as it comes from IR of "
                "version 1 or runs in tiles; compile the model itself, with "
                "dfg-plan-memory{host=false}"
            )
        if op.source:
            source = op.source.data
            views = *op.reads[: len(source.inputs)], *op.writes
            require(
                [x.dtype for x in views] == [x.dtype for x in source.inputs + source.outputs],
                f"its source has other element types than its kernel; {_KEEP_SOURCE}",
            )
            operands = list(map(self._read, reads, data, source.inputs))
            new = source.build(operands, [Spec(x.shape, x.dtype) for x in op.writes], data)
            _check_source(new, op.kernel, data)
            new.layer = layer
            results = self.builder.insert(new).results
        else:  # A pass inserted it. It moves codes, whatever they stand for.
            first = self._read(reads[0], data[0], None)
            element = tensor_of(first).element
            rest = (
                self._read(x, blob, element) for x, blob in zip(reads[1:], data[1:], strict=True)
            )
            results = [self._move(op.kernel, [first, *rest], writes[0])]
        for result, (buffer, view) in zip(results, writes, strict=True):
            self.tensors[result], self.latest[buffer] = (buffer, view), result
        self.results += results
        self.instructions.append(op)

    def _read(self, operand: Operand, data: Blob | None, element: Element | None) -> SSAValue:
        """The value of an operand, with `element` if that is given."""
        buffer, view = operand
        tensor = Tensor(view.shape, *(element or Element(view.dtype)))
        if data is not None:
            if (data, tensor) not in self.constants:
                constant = graph.ConstantOp.assemble((), [tensor], data=data)
                self.constants[data, tensor] = self.builder.insert(constant).result
            return self.constants[data, tensor]
        if (value := self.latest.get(buffer)) is None:
            if operand not in self.inputs:
                self.inputs[operand] = self.builder.input("", tensor)
            value = self.inputs[operand]
        elif (written := self.tensors[value][1]) != view:
            kernel = rearrangement(written, view)
            assert kernel
            value = self._move(kernel, [value], operand)
        self.tensors[value] = operand
        value = self.builder.reinterpret(value, element) if element else value
        self.tensors[value] = operand
        return value

    def _move(self, kernel: Kernel, operands: Sequence[SSAValue], result: Operand) -> SSAValue:
        kind, params = MOVEMENT_OPERATORS[type(kernel)], dict(kernel.parameters())
        return self.builder.add(kind, *operands, shape=result[1].shape, **params)

    def finish(self) -> HostSubgraph:
        inside, outputs = set[Operation](self.instructions), list[Operand]()
        for result in self.results:
            buffer = self.tensors[result][0]
            users = [use.operation for use in buffer.uses if use.operation not in inside]
            if users or lir.buffer_of(buffer).role == "state":
                sizes = any(isinstance(user, lir.OutputOp) and user.sizes for user in users)
                self.builder.output("", result, sizes=sizes)
                outputs.append(self.tensors[result])
        module, inputs = self.builder.module(), tuple(self.inputs)
        return HostSubgraph(tuple(self.instructions), module, inputs, tuple(outputs), self.tensors)
