"""A float model of any format, as the graph that calibration and quantisation both see."""

from typing import Any, Protocol

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.structure import container_of, ops_of
from ..dialects.text import new_context, verify_module
from ..frontends import read_as_release_1, read_module
from ..frontends.shapes import InputShapes
from ..passes.graph.canonicalize import Canonicalize
from ..passes.quantize.prepare import Prepare, fold_layers
from ..passes.quantize.range_migration import rename_ranges
from ..passes.quantize.ranges import REARRANGING, Ranges, tensor_names
from ..support.errors import error_context
from ..support.files import Source, read_source
from .samples import Ports


class Proto(Protocol):
    """An `onnx.ModelProto`."""

    graph: Any
    metadata_props: Any

    def SerializeToString(self) -> bytes: ...


Model = Source | Proto


def read_model(model: Model) -> tuple[str, bytes]:
    serialize = getattr(model, "SerializeToString", None)
    return read_source(serialize() if serialize else model)  # pyright: ignore[reportArgumentType]


def _prepare(module: ModuleOp, ranges: Ranges | None) -> ModuleOp:
    """Ranges of the pieces of a layer, as release 1 saved them, keep that layer in pieces."""
    in_pieces = module.clone() if ranges else None
    Prepare().apply(new_context(), module)
    if ranges and in_pieces:
        Prepare(recognize=False).apply(new_context(), in_pieces)
        if ranges.keys() & _layer_results(in_pieces) - _layer_results(module):
            return in_pieces
    return module


def _layer_results(module: ModuleOp) -> set[str]:
    names = tensor_names(container_of(module, graph.ModelOp))
    return {name for value, name in names.items() if not isinstance(value.owner, REARRANGING)}


def prepared(
    model: Model,
    shapes: InputShapes | None = None,
    signature: str | None = None,
    ranges: Ranges | None = None,
) -> ModuleOp:
    """The model as a float graph. `ranges` with an earlier release's names are renamed."""
    name, data = read_model(model)
    with error_context(name):
        fixed = {port: tuple(shape) for port, shape in (shapes or {}).items()}
        module = read_module(data, name, fixed, signature)
        Canonicalize().apply(new_context(), module)
        earlier = read_as_release_1(data, name, fixed) if ranges else None
        if earlier:
            Canonicalize().apply(new_context(), earlier)
        elif ranges and any(ops_of(module, graph.CastOp)):
            earlier = module.clone()
        module = _prepare(module, ranges)
        if ranges and earlier:
            fold_layers(earlier)
            rename_ranges(ranges, *(container_of(x, graph.ModelOp) for x in (earlier, module)))
        verify_module(module)
    return module


def inputs_of(module: ModuleOp) -> Ports:
    ops = list(ops_of(container_of(module), graph.InputOp))
    return Ports({op.port: op.tensor for op in ops}, {op.port: op.signature_name for op in ops})
