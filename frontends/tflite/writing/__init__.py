"""The TFLite writer. What the reader read, it writes back with the same arithmetic."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.structure import container_of, ops_of
from . import arithmetic, layers, loops, lstm_and_foreign, movement, reductions
from .micro import beyond_micro
from .packing import OperatorEntry, SubgraphEntry, TensorEntry, pack
from .substitutes import transpose_before_uint8
from .writer import TfliteWriter

__all__ = [
    "OperatorEntry", "SubgraphEntry", "TensorEntry", "append_tflite", "beyond_micro", "pack",
    "write_tflite",
]  # fmt: skip

_FAMILIES = arithmetic, layers, loops, lstm_and_foreign, movement, reductions
_EMITTERS = {kind: emit for family in _FAMILIES for kind, emit in family.EMITTERS.items()}


def write_tflite(module: ModuleOp, int4: bool = False) -> bytes:
    writer = TfliteWriter(module, _EMITTERS)
    writer.int4 = int4
    transpose_before_uint8(writer.model)
    return writer.run()


def append_tflite(
    module: ModuleOp,
    subgraphs: list[SubgraphEntry],
    inputs: Sequence[int],
    results: Sequence[SSAValue],
) -> list[int]:
    """Add a model without state to the first subgraph of a file that an emitter is building.

    `inputs` has a tensor for each of the model's. `results` become its outputs, in place of its
    own, and each gets a new tensor, whose number is returned. `pack` makes the file.
    """
    model = container_of(module, graph.ModelOp)
    for op in list(ops_of(model, graph.OutputOp)):
        model.block.erase_op(op)
    model.block.add_ops(graph.OutputOp.assemble([x], port=str(n)) for n, x in enumerate(results))
    return TfliteWriter(module, _EMITTERS, subgraphs).append(inputs)
