"""The host's instructions as ordinary TFLite operators."""

from collections.abc import Iterator
from itertools import product
from math import prod

from xdsl.dialects.builtin import ModuleOp

from .... import analysis
from ....dialects import graph, lir
from ....dialects.structure import container_of, ops_of
from ....dialects.tensors import tensor_of
from ....frontends.tflite.writing import SubgraphEntry, append_tflite
from ....isa.disassembler import describe_view
from ....isa.views import ITEM_BYTES
from ....simulator import overlap
from ....support.compilation_record import warn
from ....support.errors import NpucError, error_context
from ....support.text import count
from .arena import first_fit
from .tensors import Tensors


class HostWriter:
    def __init__(self, module: ModuleOp, tensors: Tensors, subgraphs: list[SubgraphEntry]) -> None:
        self.tensors, self.subgraphs, self.main = tensors, subgraphs, tensors.main
        self._waiting = iter(analysis.host_subgraphs(module))
        self._steps = analysis.steps(module)
        self._live = analysis.live_ranges(module, tensors.regions.arena.memory)
        self._inexact: dict[str, None] = {}
        """The layers whose TFLite operators may round otherwise."""

    def write_next(self) -> tuple[int, dict[int, int]]:
        """Write the next subgraph. Gives its number of instructions, and for the position of each
        new operator, the one of those that it belongs to."""
        subgraph, tensors = next(self._waiting), self.tensors
        for op in subgraph.instructions:
            with error_context(_layer_of(op)):
                _require_apart(op)
        model = container_of(subgraph.module, graph.ModelOp)
        views = {value: lir.placed_view(*operand) for value, operand in subgraph.tensors.items()}
        given = [op.result for op in ops_of(model, graph.InputOp)]
        inputs = [tensors.read(views[value], tensor_of(value)) for value in given]
        results = [value for value in views if value not in given]
        first = len(self.main.operators)
        numbers = append_tflite(subgraph.module, self.subgraphs, inputs, results)
        writers = {x: n for n, op in enumerate(subgraph.instructions) for x in op.accesses()[1]}
        makers: dict[int, int] = {}
        for value, number in zip(results, numbers, strict=True):
            if not tensors.regions.is_constant(views[value]):
                tensors.place(number, views[value])
            if (operand := subgraph.tensors[value]) in writers:
                tensors.written(views[value], number)
                makers[number] = writers[operand]
        owners, owner = dict[int, int](), len(subgraph.instructions) - 1
        for position in reversed(range(first, len(self.main.operators))):
            outputs = self.main.operators[position].outputs
            owners[position] = owner = next((makers[n] for n in outputs if n in makers), owner)
        instructions = {position: subgraph.instructions[n] for position, n in owners.items()}
        self._note_rounding(model, instructions)
        self._place_temporaries(instructions)
        return len(subgraph.instructions), owners

    def warn_of_rounding(self) -> None:
        if self._inexact:
            warn(
                f"{next(iter(self._inexact))}: on the CPU it rounds as TFLite Micro does, which "
                f"may differ from the source by a step ({count(len(self._inexact), 'such layer')})"
            )

    def _note_rounding(self, model: graph.ModelOp, owners: dict[int, lir.HostOp]) -> None:
        """Micro has neither ONNX's arithmetic, nor LiteRT's for a dense layer. And where it has no
        operator on codes, the layer is dequantised into a temporary."""
        for op in ops_of(model, graph.LayerOp):
            rounding, arithmetic = op.params.get("rounding"), op.params.get("arithmetic")
            if op.tensor.quant and (rounding in ("away", "even", "up") or arithmetic == "real"):
                self._inexact[op.layer] = None
        for position, owner in sorted(owners.items()):
            operator = self.main.operators[position]
            if operator.kind == "DEQUANTIZE" and operator.outputs[0] not in self.tensors.offsets:
                self._inexact[_layer_of(owner)] = None

    def _place_temporaries(self, owners: dict[int, lir.HostOp]) -> None:
        """One kernel may take several operators. What passes between them goes in the arena's gaps,
        which Micro's planner cannot see below the scratch tensor."""
        offsets, operators = self.tensors.offsets, self.main.operators
        last_reads = {
            n: position for position in sorted(owners) for n in operators[position].inputs
        }
        placed: dict[int, tuple[int, int]] = {}
        for position in sorted(owners):
            operator = operators[position]
            for number in (n for n in operator.outputs if n not in offsets):
                source, entry = operator.inputs[0], self.main.tensors[number]
                if operator.kind == "RESHAPE" and source in offsets and source not in placed:
                    offsets[number] = offsets[source]
                elif entry.dtype in ITEM_BYTES and not entry.signature:
                    size = prod(entry.shape) * ITEM_BYTES[entry.dtype]
                    steps = (
                        self._steps[owners[x]] for x in (position, last_reads.get(number, position))
                    )
                    live = (x for n, x in placed.items() if last_reads.get(n, position) >= position)
                    offsets[number] = first_fit(size, [*self._taken(*steps), *live])
                    placed[number] = offsets[number], offsets[number] + size

    def _taken(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """The state, and the buffers that are live at one of these steps."""
        arena = self.tensors.regions.arena
        yield 0, arena.state
        for buffer, live in self._live.items():
            if live.first <= last and first <= live.last:
                start = (lir.buffer_of(buffer).address or 0) - arena.resident
                yield start, start + live.size


def _layer_of(op: lir.HostOp) -> str:
    return getattr(op.source_layer.owner, "layer", "")


def _require_apart(op: lir.HostOp) -> None:
    """Only TFLite's element-wise kernels are known to read each element before they replace it."""
    reads, writes = ([lir.placed_view(*x) for x in side] for side in op.accesses())
    for source, result in product(reads, writes):
        same = (source.address, source.spec.size) == (result.address, result.spec.size)
        if overlap(source, result) and not (
            op.kernel.in_place and same and result.bytes <= source.bytes
        ):
            raise NpucError(
                f"TFLite's operator cannot write {describe_view(result)} over its input "
                f"{describe_view(source)}"
            )
