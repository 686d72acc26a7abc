"""A picture of a module at any stage, as Graphviz text or rendered."""

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ..dialects import lir
from ..dialects.structure import container_of
from ..support.errors import NpucError
from ..support.files import PathLike, write_atomically
from ..support.text import printable
from .dot_canvas import Canvas
from .dot_model import draw_model
from .dot_program import draw_program

_RENDERED = (".svg", ".png", ".pdf")
_PATIENCE_SECONDS = 300


def to_dot(module: ModuleOp, cycles: Mapping[str, int] | None = None, timed_on: str = "") -> str:
    """`cycles` colours the layers. Its keys are their names, as in `Estimate.layers`.

    `timed_on` names their target, for a graph, which has none of its own.
    """
    model = container_of(module)
    canvas = Canvas(model, cycles or {}, timed_on)
    if isinstance(model, lir.ProgramOp):
        draw_program(canvas, model)
    else:
        draw_model(canvas, model)
    return canvas.root.source


def write_picture(
    path: PathLike, module: ModuleOp, cycles: Mapping[str, int] | None = None, timed_on: str = ""
) -> None:
    """SVG, PNG or PDF if the path ends so, and otherwise DOT."""
    program, text = renderer_for(path), to_dot(module, cycles, timed_on)
    write_atomically(path, _render(program, text, path) if program else text)


def renderer_for(path: PathLike) -> str | None:
    """Graphviz's program, if the path needs it. Ask early, to fail before a long compilation."""
    if Path(path).suffix.lower() not in _RENDERED:
        return None
    if program := shutil.which("dot"):
        return program
    raise NpucError(
        f"{path}: drawing it needs Graphviz's `dot`, which is not on the PATH; "
        "install Graphviz, or write a .dot file"
    )


def _render(program: str, text: str, path: PathLike) -> bytes:
    line = [program, f"-T{Path(path).suffix.lower()[1:]}"]
    try:
        result = subprocess.run(
            line, input=text.encode(), capture_output=True, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        problem = f"it had no layout after {_PATIENCE_SECONDS} s"
    except OSError as error:
        problem = str(error.strerror)
    else:
        if result.returncode == 0 and result.stdout:
            return result.stdout
        said = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        problem = printable(said) or f"exit status {result.returncode}"
    raise NpucError(f"{path}: Graphviz's `dot` failed: {problem}; write a .dot file instead")
