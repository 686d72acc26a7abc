"""What the pictures of all stages share: boxes, colours, the legend and safe text."""

import html
import importlib
import textwrap
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from xdsl.ir import Operation

from ..dialects import dfg, lir
from ..dialects.structure import ContainerOp, TargetedOp
from ..isa.machine import Device
from ..support.text import printable, short_name, shorten
from .layer_range import layer_range

graphviz: Any = importlib.import_module("graphviz")  # It has no type annotations.

_WIDTH = 44
"""The most characters on a line of a box."""
_HEAT = (
    (0.0, "under 0.5%", "#ffffff"),
    (0.005, "0.5 to 2%", "#fff5bf"),
    (0.02, "2 to 5%", "#fed976"),
    (0.05, "5 to 15%", "#fda649"),
    (0.15, "15% or more", "#f5694d"),
)
"""Steps that widen, so that a model of 10 layers and one of 100 both use most of them."""
_SHARE = "A share includes moving the result."
_BASIS = "They are simulated. Except at -O1, no chip has run such a schedule."
_DEVICES = {"npu": ("NPU", "#e6f0fa", "#4a7fb5"), "host": ("host", "#efe9f5", "#8a68ad")}
_LOOKS: dict[str, dict[str, str]] = {
    "layer": {},
    "port": {"style": "filled", "fillcolor": "#dddddd"},
    "move": {"style": "rounded,filled,dashed"},
    "view": {"style": "rounded,filled,dashed"},
    "stub": {"shape": "plaintext", "style": "", "fontcolor": "#777777"},
}


def _text(lines: Sequence[str]) -> str:
    """Users' text stays text: no DOT escape, entity or HTML label can come out of it."""
    safe = (printable(line).replace("&", "&amp;") for line in lines if line)
    return graphviz.nohtml("\\n".join(map(graphviz.escape, safe)))


def layer_line(name: str) -> str:
    return short_name(name, _WIDTH)


def reason_lines(reason: str) -> list[str]:
    return textwrap.wrap(reason and f"why: {reason}", _WIDTH, max_lines=4, placeholder=" …")


def _stage(model: ContainerOp) -> str:
    if isinstance(model, lir.ProgramOp):
        return "lir" if model.synchronised else "gir"
    if isinstance(model, dfg.ModelOp):
        return "cdfg" if model.tiled else "dfg"
    return "graph"


class _Cluster(NamedTuple):
    first: Operation
    device: Device
    cascade: str


class _Box(NamedTuple):
    op: Operation
    look: str
    lines: Sequence[str]
    name: str
    style: dict[str, str]
    clusters: tuple[_Cluster, ...]

    @property
    def layer(self) -> str | Operation:
        """Boxes of one name are one layer, and a box without a name is a layer of its own."""
        return self.name or self.op


class _Arrow(NamedTuple):
    source: Operation
    user: Operation
    lines: Sequence[str]
    back: bool


class Canvas:
    """Collects boxes and arrows, and then writes all or a range of them as DOT."""

    def __init__(self, model: ContainerOp, cycles: Mapping[str, int], timed_on: str) -> None:
        self.model, self.timed_on = model, timed_on
        self.cycles, self.total = cycles, sum(cycles.values())
        self.fused_into: dict[str, list[str]] = {}
        for name in cycles:
            for part in name.split(";"):
                self.fused_into.setdefault(part, []).append(name)
        self.moved: set[str] = set()
        """The layers whose cycles include a move that has a box of its own."""
        self._ids = {op: f"n{number}" for number, op in enumerate(model.walk())}
        self._boxes: dict[Operation, _Box] = {}
        self._arrows: list[_Arrow] = []
        self._clusters: list[_Cluster] = []
        self._numbers: dict[str | Operation, int] = {}

    @contextmanager
    def cluster(self, first: Operation, device: Device, cascade: str = "") -> Generator[None]:
        """Frames the boxes that are added inside it. A cascade lies within its device's frame."""
        self._clusters.append(_Cluster(first, device, cascade))
        yield
        self._clusters.pop()

    def box(self, op: Operation, look: str, lines: Sequence[str], name: str, timed: bool) -> None:
        """`name` shows in full when the pointer rests on the box of an SVG."""
        style = dict(_LOOKS[look])
        if timed and self.total and (charged := self._charged(name)) is not None:
            share = self.cycles[charged] / self.total
            style["fillcolor"] = [colour for least, _, colour in _HEAT if share >= least][-1]
            whose = "" if charged == name else ", once fused"
            whose += ", with its move" * (look == "layer" and name in self.moved)
            lines = [*lines, f"{self.cycles[charged]:,} cycles, {share:.1%}{whose}"]
        if look in ("layer", "view"):
            number = self._numbers.setdefault(name or op, len(self._numbers))
            lines = [f"#{number} {lines[0]}", *lines[1:]]
        self._boxes[op] = _Box(op, look, lines, name, style, tuple(self._clusters))

    def _charged(self, name: str) -> str | None:
        """The timed layer that this one is, or is later fused into."""
        if name in self.cycles:
            return name
        parts = name.split(";")
        wholes = self.fused_into.get(parts[0], [])
        return next((whole for whole in wholes if set(parts) <= set(whole.split(";"))), None)

    def arrow(
        self, source: Operation, user: Operation, lines: Sequence[str], back: bool = False
    ) -> None:
        """An arrow that goes `back` reaches the next run, and does not order the picture."""
        if source in self._boxes and user in self._boxes:
            self._arrows.append(_Arrow(source, user, lines, back))

    def to_dot(self, layers: str | None, max_layers: int | None) -> str:
        shown, title = set(self._boxes), self._title()
        if layers is None and max_layers and len(self._numbers) > max_layers:
            layers = f":#{max_layers - 1}"
        if layers is not None:
            span = layer_range(layers, [x if isinstance(x, str) else "" for x in self._numbers])
            shown = self._within(span)
            title += f", layers #{span[0]} to #{span[-1]} of {len(self._numbers)}"
        font = {"fontname": "Helvetica", "fontsize": "10"}
        page = {"ranksep": "0.25", "nodesep": "0.3", "pad": "0.15", "labelloc": "t"}
        box = {"shape": "box", "style": "rounded,filled", "fillcolor": "white", "height": "0.3"}
        arrow = {"fontsize": "9", "color": "#555555", "fontcolor": "#333333", "arrowsize": "0.7"}
        root = graphviz.Digraph(
            "model",
            graph_attr=font | page | {"label": self._heading(title), "newrank": "true"},
            node_attr=font | box,
            edge_attr=font | arrow,
        )
        self._draw_boxes(root, [box for op, box in self._boxes.items() if op in shown], 0)
        for source, user, lines, back in self._arrows:
            if source in shown or user in shown:
                ends = (
                    self._ids[op] if op in shown else self._draw_stub(root, op, word)
                    for op, word in ((source, "from"), (user, "to"))
                )
                style = {"style": "dashed", "constraint": "false"} if back else {}
                root.edge(*ends, _text([f"   {line}" for line in lines if line]), **style)
        return root.source

    def _within(self, span: range) -> set[Operation]:
        """The boxes of those layers, and the ports and moves that lead to or from them."""
        boxes = (box for box in self._boxes.values() if box.look != "port")
        numbers = {box.op: self._numbers.get(box.layer) for box in boxes}
        shown = {op for op, number in numbers.items() if number in span}
        while joined := {
            far
            for source, user, *_ in self._arrows
            for near, far in ((source, user), (user, source))
            if near in shown and far not in shown and numbers.get(far) is None
        }:
            shown |= joined
        return shown

    def _draw_boxes(self, parent: Any, boxes: Iterable[_Box], depth: int) -> None:
        for clusters, group in groupby(boxes, lambda box: box.clusters[depth : depth + 1]):
            members = list(group)
            for first, device, cascade in clusters:
                title, fill, line = _DEVICES[device]
                title, fill = (cascade, "white") if cascade else (title, fill)
                with parent.subgraph(name=f"cluster_{self._ids[first]}_{depth}") as frame:
                    frame.attr(label=title, labeljust="l", style="rounded,filled", fontsize="12")
                    frame.attr(fillcolor=fill, color=line, fontcolor=line)
                    self._draw_boxes(frame, members, depth + 1)
            for box in () if clusters else members:
                # Graphviz expands a tooltip's escapes twice, so it gets no backslash at all.
                parts = [shorten(part, 200) for part in box.name.split(";")[:16]]
                tooltip = _text([printable(part).replace("\\", "/") for part in parts]) or None
                parent.node(self._ids[box.op], _text(box.lines), tooltip=tooltip, **box.style)

    def _draw_stub(self, root: Any, op: Operation, word: str) -> str:
        """A label in place of a box outside the range."""
        box, node = self._boxes[op], f"{word}_{self._ids[op]}"
        number = f" #{self._numbers[box.layer]}" if box.layer in self._numbers else ""
        root.node(node, _text([word + number, layer_line(box.name)]), **_LOOKS["stub"])
        return node

    def _title(self) -> str:
        title = _stage(self.model)
        if isinstance(self.model, TargetedOp):
            changed = ", with a changed machine" if self.model.machine else ""
            title += f" for {printable(self.model.target)}{changed}"
        elif self.total and self.timed_on:
            title += f", timed on {printable(self.timed_on)}"
        return title

    def _heading(self, title: str) -> str:
        rows = [f'<td colspan="{len(_HEAT)}"><b>{html.escape(title)}</b></td>']
        if self.total:
            rows += [
                f'<td colspan="{len(_HEAT)}">'
                f"Share of the layers' {self.total:,} cycles. {_SHARE}</td>",
                f'<td colspan="{len(_HEAT)}">{_BASIS}</td>',
                "".join(f'<td border="1" bgcolor="{c}">{text}</td>' for _, text, c in _HEAT),
            ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f'<<table border="0" cellspacing="2" cellpadding="3">{body}</table>>'
