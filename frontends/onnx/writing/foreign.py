"""A foreign operator's model is ONNX already. Its nodes join the graph under names of their own."""

from contextlib import suppress
from typing import Any

from ....dialects import graph
from ....kernels.foreign import onnx_session
from ..loading import all_nodes, domain_of, onnx, subgraphs
from .writer import OPSET, STAND_IN, OnnxWriter, Stored, in_order


def write_foreign(w: OnnxWriter, op: graph.ForeignOp) -> None:
    if op.runtime != "onnxruntime":
        raise w.lacks(f"TFLite's {op.title}", "write TFLite")
    data = op.model.array("uint8").tobytes()
    model = onnx.load_from_string(data)
    version = next((x.version for x in model.opset_import if not domain_of(x)), OPSET)
    converted = _at_opset(onnx.load_from_string(data), version)
    if converted is None and version < OPSET:
        raise w.lacks(f"{op.title} of opset {version}")
    model = converted or model
    used = {domain_of(node) for node in all_nodes(model.graph.node)} - {""}
    w.opsets |= {x.domain: x.version for x in model.opset_import if x.domain in used}
    _prefix(body := model.graph, f"{w.names.fresh(w.layer)}/")
    for port, value in zip(body.input, op.operands, strict=True):
        source = w.plain(value, in_order(value))
        w.nodes.append(onnx.helper.make_node("Identity", [source], [port.name]))
    if converted is None:
        name, w.opsets[STAND_IN] = w.node_names.fresh(w.layer), 1
        reads = [x.name for x in (*body.input, *body.initializer)]
        gives = [x.name for x in body.output]
        w.nodes.append(onnx.helper.make_node("Foreign", reads, gives, name, domain=STAND_IN))
        w.later[name] = version, list(body.node)
    else:
        w.nodes += body.node
    w.initializers += body.initializer
    results = iter(op.results)
    for position, port in enumerate(body.output):
        result = next(results)
        w.stored[result] = Stored(port.name, in_order(result))
        if position in op.open_results:
            sizes = onnx_session(data).get_outputs()[position].shape
            w.open_shapes[result] = [n if isinstance(n, int) else None for n in sizes] or None
            next(results)


def _since(kind: str, opset: int) -> int:
    return onnx.defs.get_schema(kind, opset).since_version if onnx.defs.has(kind, opset) else 0


def _at_opset(model: Any, version: int) -> Any:
    kinds = {node.op_type for node in all_nodes(model.graph.node) if not domain_of(node)}
    if all(_since(kind, version) == _since(kind, OPSET) for kind in kinds):
        return model
    with suppress(Exception):
        return onnx.version_converter.convert_version(model, OPSET)
    # The converter has few ways down, though most later versions only take more types.
    with suppress(Exception):
        for entry in model.opset_import:
            entry.version = entry.version if domain_of(entry) else OPSET
        return model if version > OPSET and onnx_session(model.SerializeToString()) else None
    return None


def _prefix(body: Any, prefix: str) -> None:
    """Prefix every name, also in nested graphs, which read outer tensors by name."""
    for item in (*body.input, *body.output, *body.value_info, *body.initializer, *body.node):
        item.name = item.name and prefix + item.name
    for node in body.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for nested in subgraphs(node):
            _prefix(nested, prefix)
