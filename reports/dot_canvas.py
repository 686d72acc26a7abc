"""What the pictures of all stages share: boxes, colours, the legend and safe text."""

import html
import importlib
import textwrap
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.ir import Operation

from ..dialects import dfg, lir
from ..dialects.structure import ContainerOp, TargetedOp
from ..isa.machine import Device
from ..support.text import printable, short_name, shorten

graphviz: Any = importlib.import_module("graphviz")  # It has no type annotations.

_WIDTH = 44
"""Of a line in a box, in characters."""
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


class Canvas:
    def __init__(self, model: ContainerOp, cycles: Mapping[str, int], timed_on: str) -> None:
        self.cycles, self.total = cycles, sum(cycles.values())
        self.fused_into: dict[str, list[str]] = {}
        for name in cycles:
            for part in name.split(";"):
                self.fused_into.setdefault(part, []).append(name)
        self.moved: set[str] = set()
        """The layers whose cycles include a move that has a box of its own."""
        self.names = {op: f"n{number}" for number, op in enumerate(model.walk())}
        font = {"fontname": "Helvetica", "fontsize": "10"}
        page = {"ranksep": "0.25", "nodesep": "0.3", "pad": "0.15", "labelloc": "t"}
        box = {"shape": "box", "style": "rounded,filled", "fillcolor": "white", "height": "0.3"}
        arrow = {"fontsize": "9", "color": "#555555", "fontcolor": "#333333", "arrowsize": "0.7"}
        self.root = self.current = graphviz.Digraph(
            "model",
            graph_attr=font | page | {"label": self._heading(model, timed_on), "newrank": "true"},
            node_attr=font | box,
            edge_attr=font | arrow,
        )

    def _heading(self, model: ContainerOp, timed_on: str) -> str:
        title = _stage(model)
        if isinstance(model, TargetedOp):
            changed = ", with a changed machine" if model.machine else ""
            title += f" for {printable(model.target)}{changed}"
        elif self.total and timed_on:
            title += f", timed on {printable(timed_on)}"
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

    @contextmanager
    def cluster(self, first: Operation, device: Device, cascade: str = "") -> Generator[None]:
        """A cascade's lies within its device's."""
        (title, fill, line), outer = _DEVICES[device], self.current
        title, fill = (cascade, "white") if cascade else (title, fill)
        name = f"cluster_{self.names[first]}{'_cascade' * bool(cascade)}"
        with outer.subgraph(name=name) as self.current:
            self.current.attr(label=title, labeljust="l", style="rounded,filled", fontsize="12")
            self.current.attr(fillcolor=fill, color=line, fontcolor=line)
            yield
        self.current = outer

    def box(self, op: Operation, look: str, lines: Sequence[str], name: str, timed: bool) -> None:
        """`name` shows in full when the pointer rests on the box of an SVG."""
        style = dict(_LOOKS[look])
        if timed and self.total and (charged := self._charged(name)) is not None:
            share = self.cycles[charged] / self.total
            style["fillcolor"] = [colour for least, _, colour in _HEAT if share >= least][-1]
            whose = "" if charged == name else ", once fused"
            whose += ", with its move" * (look == "layer" and name in self.moved)
            lines = [*lines, f"{self.cycles[charged]:,} cycles, {share:.1%}{whose}"]
        # Graphviz expands a tooltip's escapes twice, so it gets no backslash at all.
        parts = [shorten(part, 200) for part in name.split(";")[:16]]
        tooltip = _text([printable(part).replace("\\", "/") for part in parts]) or None
        self.current.node(self.names[op], _text(lines), tooltip=tooltip, **style)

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
        """One that goes `back` reaches the next run, and does not order the picture."""
        style = {"style": "dashed", "constraint": "false"} if back else {}
        label = _text([f"   {line}" for line in lines if line])
        self.root.edge(self.names[source], self.names[user], label, **style)
