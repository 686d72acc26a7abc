"""A module as a notebook shows it: its IR and its picture, both of bounded size."""

import base64
import html

from xdsl.dialects.builtin import ModuleOp

from ..dialects.text import print_module
from ..support.errors import NpucError
from ..support.text import shorten
from .dot import render, to_dot

MAX_LINES, MAX_COLUMNS, MAX_LAYERS = 400, 400, 40
_PANE = "max-height: 36em; overflow: auto"


def abridged_ir(module: ModuleOp) -> str:
    """A long section loses its middle. The aliases and the appendix get fewer lines."""
    sections: list[str] = []
    for section in print_module(module).split("\n\n"):
        lines, half = section.splitlines(), 10 if section[0] in "!#{" else MAX_LINES // 2
        if (more := len(lines) - 2 * half) > 1:
            lines[half:-half] = [f"// ... {more:,} more lines; print(module) shows them all"]
        sections.append("\n".join(shorten(line, MAX_COLUMNS) for line in lines))
    return "\n\n".join(sections)


def module_html(module: ModuleOp) -> str:
    """The picture is an image, so nothing in it can reach the notebook's page."""
    text = f'<pre style="white-space: pre">{html.escape(abridged_ir(module))}</pre>'
    try:
        svg = base64.b64encode(render(to_dot(module, max_layers=MAX_LAYERS))).decode()
        picture = f'<img alt="The layers" src="data:image/svg+xml;base64,{svg}">'
    except NpucError as error:
        picture = html.escape(f"No picture: {error}")
    return "".join(
        f'<details open><summary>{title}</summary><div style="{_PANE}">{body}</div></details>'
        for title, body in (("IR", text), ("Picture", picture))
    )
