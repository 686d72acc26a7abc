"""Graphviz text for a module at any stage."""

import importlib
from collections.abc import Iterable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import dfg, graph, lir
from ..dialects.ops import Op
from ..dialects.structure import DataOp, StateBase, container_of, ops_of
from ..dialects.tensors import tensor_of
from ..support.text import dimensions, printable, shorten

graphviz: Any = importlib.import_module("graphviz")  # It has no type annotations.

_COLOURS = {"npu": "#cfe8cf", "host": "#fde0b8", "move": "#d6e4f5", "port": "#e8e8e8"}


def to_dot(module: ModuleOp) -> str:
    font = {"fontname": "Helvetica", "fontsize": "10"}
    node = {"shape": "box", "style": "rounded,filled", "fillcolor": "white"}
    dot = graphviz.Digraph("model", graph_attr=font, node_attr=font | node, edge_attr=font)
    model = container_of(module)
    names = {op: f"n{number}" for number, op in enumerate(model.walk())}
    if isinstance(model, lir.ProgramOp):
        _draw_program(dot, model, names)
    else:
        _draw_nodes(dot, model.block.ops, names)
        _draw_values(dot, model, names)
    return dot.source


def _label(*lines: str) -> str:
    """Users' text stays text: no DOT escape, entity or HTML label can come out of it."""
    safe = (printable(shorten(line, 44)) for line in lines if line)
    return graphviz.nohtml("\\n".join(graphviz.escape(s.replace("&", "&amp;")) for s in safe))


def _is_constant(op: object) -> bool:
    return isinstance(op, DataOp) and not isinstance(op, StateBase)


def _draw_nodes(dot: Any, ops: Iterable[Operation], names: dict[Operation, str]) -> None:
    for op in ops:
        if isinstance(op, dfg.RegionOp):
            with dot.subgraph(name=f"cluster_{names[op]}") as cluster:
                colour = _COLOURS[op.device]
                cluster.attr(label=op.device, labeljust="l", style="filled", fillcolor=colour)
                _draw_nodes(cluster, op.block.ops, names)
        elif isinstance(op, Op) and not _is_constant(op) and not isinstance(op, dfg.YieldOp):
            port = op.params.get("port")
            kind = "port" if port is not None else "move" if isinstance(op, dfg.MoveOp) else ""
            label = _label(*_describe(op), port or op.layer)
            dot.node(names[op], label, fillcolor=_COLOURS.get(kind))


def _describe(op: Op) -> list[str]:
    title = op.title if isinstance(op, graph.ComputeOp) else op.name.partition(".")[2]
    if isinstance(op, dfg.KernelOp):
        title = op.operator or op.kernel.name
    constants = [tensor_of(x) for x in op.operands if _is_constant(x.owner)]
    lines = [f"{title} {dimensions(constants[0].shape)}" if constants else title]
    if isinstance(op, dfg.KernelOp):
        tile = f"tiles of {dimensions(op.tile)} " if op.tile else ""
        lines += [f"{tile}on {', '.join(op.engines)}" if op.engines else ""]
    return lines


def _draw_values(dot: Any, model: Operation, names: dict[Operation, str]) -> None:
    for op in model.walk():
        for value in () if isinstance(op, dfg.YieldOp) else op.operands:
            source = dfg.definition(value).owner
            if isinstance(source, Operation) and not _is_constant(source):
                tensor = tensor_of(value)
                home = dfg.owner(value).memory if tensor.strides is not None else ""
                label = _label(
                    f" {dimensions(tensor.shape)} {tensor.dtype}", home and f" in {home}"
                )
                dot.edge(names[source], names[op], label)


def _draw_program(dot: Any, program: lir.ProgramOp, names: dict[Operation, str]) -> None:
    """One inference: instructions in a box for each layer, joined by the buffers that they pass."""
    parts = [part for part in ops_of(program, lir.PartOp) if part.when == "run"]
    instructions = [op for part in parts for op in ops_of(part, lir.InstructionOp)]
    by_layer: dict[object, list[lir.InstructionOp]] = {}
    for op in instructions:
        by_layer.setdefault(op.source_layer.owner, []).append(op)
    for layer in ops_of(program, lir.LayerOp):
        with dot.subgraph(name=f"cluster_{names[layer]}") as cluster:
            cluster.attr(label=_label(layer.layer), labeljust="l", color="grey")
            for op in by_layer.get(layer, []):
                repeat = op.parent_op()
                times = f", {repeat.times} times" if isinstance(repeat, lir.RepeatOp) else ""
                kind = {"host": "host", "transfer": "move"}.get(op.UNIT, "npu")
                label = _label(
                    f"{op.engine}: {op.kernel.name}{times}", dimensions(op.writes[0].shape)
                )
                cluster.node(names[op], label, fillcolor=_COLOURS[kind])

    writers: dict[SSAValue, list[Operation]] = {}
    for port in ops_of(program, lir.PortOp):
        dot.node(names[port], _label(port.name[4:], port.port), fillcolor=_COLOURS["port"])
        if isinstance(port, lir.InputOp):
            writers[port.buffer] = [port]
    read: set[SSAValue] = set()
    for op in (*instructions, *ops_of(program, lir.OutputOp)):
        inputs, outputs = (
            op.accesses() if isinstance(op, lir.InstructionOp) else ([(op.buffer, op.view)], [])
        )
        for value in dict.fromkeys(value for value, _ in inputs):
            buffer = lir.buffer_of(value)
            place = "" if buffer.address is None else f"@{buffer.address:#x}"
            read.add(value)
            # A layer of many tiles would otherwise bury the picture in edges.
            for writer in writers.get(value, [])[-4:]:
                dot.edge(names[writer], names[op], _label(f" {buffer.memory}{place}"))
        for value, _ in outputs:
            writers[value] = [op] if value in read else [*writers.get(value, []), op]
            read.discard(value)
