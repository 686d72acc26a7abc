"""Writes a model as TOSA 1.0, in MLIR's text."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ....dialects import graph
from ....dialects.graph.unrolling import unroll_loops
from ....dialects.ops import tensors_of
from ....dialects.structure import container_of, ops_of
from ....dialects.tensors import tensor_of
from ....support.errors import NpucError, error_context
from ..origin import describe_origin
from ..program import ARGUMENT, Function, Node, Port, ancestors
from . import arithmetic, layers, movement, reductions
from .conformance import Conformance, Difference, conformance_of
from .text import FIRST_WITH_ENUMS, print_function
from .writer import Emitter, TosaWriter, held_array, lacks, scalar_of

EMITTERS: dict[type[Operation], Emitter] = (
    arithmetic.EMITTERS | layers.EMITTERS | movement.EMITTERS | reductions.EMITTERS
)
_NARROWED = "its int64 is written as int32: equal unless a value needs more bits"


def write_tosa(module: ModuleOp, mlir_version: int | None = None) -> tuple[bytes, Conformance]:
    model, w = container_of(module, graph.ModelOp).clone(), TosaWriter(EMITTERS)
    unroll_loops(model)
    function = Function(attributes={f"npuc.{key}": x for key, x in model.params.items()})
    function.attributes.pop("npuc.layer", None)
    for op in ops_of(model, graph.InputOp):
        with error_context(op.port):
            function.inputs.append(_write_input(w, op))
    for op in ops_of(model, graph.StateOp):
        with error_context(op.port):
            _declare_state(w, op)
    differences: list[Difference] = []
    for op in ops_of(model, graph.ComputeOp):
        with error_context(op.layer):
            if isinstance(op, graph.WeightedOp | graph.SoftmaxOp) and _has_int32(op):
                raise NpucError(f"npuc cannot write {op.title} of int32 as TOSA")
            differences += _write_layer(w, op)
    writes = [
        w.add("variable_write", w.read(op.value), name=w.read(op.state)["name"])
        for op in ops_of(model, graph.UpdateOp)
    ]
    for op in ops_of(model, graph.OutputOp):
        with error_context(op.port):
            function.outputs.append(_write_output(w, op))
    live = ancestors([*writes, *(port.node for port in function.outputs)])
    function.nodes = [node for node in w.nodes if node in live or node.operator == "variable"]
    text = print_function(function, mlir_version or FIRST_WITH_ENUMS)
    return text.encode(), conformance_of(function, differences)


def _has_int32(op: graph.LayerOp) -> bool:
    return "int32" in (op.x.dtype, op.tensor.dtype)


def _write_input(w: TosaWriter, op: graph.InputOp) -> Port:
    w.layer, unsigned = op.port, op.tensor.dtype == "uint8"
    x = Node(ARGUMENT, (), {}, op.tensor.shape, "ui8" if unsigned else scalar_of(op.tensor))
    w.values[op.result] = w.rescale(x, "i8", zeros=(-128, 0)) if unsigned else x
    return Port(x, op.port, op.signature_name, op.tensor.element)


def _write_output(w: TosaWriter, op: graph.OutputOp) -> Port:
    w.layer, y, tensor = op.port, w.read(op.value), tensor_of(op.value)
    y = w.rescale(y, "ui8", zeros=(0, -128)) if tensor.dtype == "uint8" else y
    return Port(y, op.port, op.signature_name, tensor.element)


def _declare_state(w: TosaWriter, op: graph.StateOp) -> None:
    if (scalar := scalar_of(op.tensor)) not in ("i8", "f16", "f32"):
        raise lacks(f"a state of {op.tensor.dtype}")
    initial = {"name": op.port, "values": held_array(op.array)}
    w.nodes.append(Node("variable", (), initial, op.tensor.shape, scalar))
    w.nodes.append(read := Node("variable_read", (), {"name": op.port}, op.tensor.shape, scalar))
    w.values[op.result] = read


def _write_layer(w: TosaWriter, op: graph.ComputeOp) -> list[Difference]:
    result = w.write_layer(op)
    wide = any(x.dtype == "int64" for x in tensors_of(op.results))
    if wide and isinstance(op, graph.PairOp | graph.UnaryOp | graph.ReduceOp | graph.MatMulOp):
        w.differs(_NARROWED, substituted=False)
    if isinstance(op, graph.LayerOp) and not w.substituted:
        result.attributes |= describe_origin(op)
    return [Difference(op.layer, op.title, w.difference)] if w.difference else []
