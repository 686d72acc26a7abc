"""A picture of a module at any stage, as Graphviz text or rendered."""

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ..dialects import lir
from ..dialects.structure import container_of
from ..support.errors import NpucError, error_context
from ..support.files import PathLike, write_atomically
from ..support.text import printable
from .dot_canvas import Canvas
from .dot_model import draw_model
from .dot_program import draw_program

_RENDERED = (".svg", ".png", ".pdf")
_TIMEOUT_SECONDS = 300


def to_dot(
    module: ModuleOp,
    cycles: Mapping[str, int] | None = None,
    timed_on: str = "",
    layers: str | None = None,
    max_layers: int | None = None,
) -> str:
    """The module as Graphviz text.

    `cycles` colours the layers. Its keys are their names, as in `Estimate.layers`.
    `timed_on` names the target of those cycles, for a graph, which has none of its own.
    `layers` is the range to draw, as for `--dot-layers`. Without one, `max_layers` takes the first.
    """
    model = container_of(module)
    canvas = Canvas(model, cycles or {}, timed_on)
    if isinstance(model, lir.ProgramOp):
        draw_program(canvas, model)
    else:
        draw_model(canvas, model)
    return canvas.to_dot(layers, max_layers)


def write_picture(
    path: PathLike,
    module: ModuleOp,
    cycles: Mapping[str, int] | None = None,
    timed_on: str = "",
    layers: str | None = None,
) -> None:
    """Write SVG, PNG or PDF if the path ends so, and otherwise DOT."""
    text, rendered = to_dot(module, cycles, timed_on, layers), renderer_for(path)
    with error_context(str(path)):
        picture = render(text, Path(path).suffix.lower()[1:]) if rendered else text
    write_atomically(path, picture)


def renderer_for(path: PathLike) -> str | None:
    """Graphviz's program, if the path needs it. Ask early, to fail before a long compilation."""
    with error_context(str(path)):
        return _graphviz() if Path(path).suffix.lower() in _RENDERED else None


def _graphviz() -> str:
    if program := shutil.which("dot"):
        return program
    raise NpucError(
        "drawing it needs Graphviz's `dot`, which is not on the PATH; "
        "install Graphviz, or write a .dot file"
    )


def render(text: str, form: str = "svg") -> bytes:
    """Lay DOT text out with Graphviz, as `svg`, `png` or `pdf`."""
    line = [_graphviz(), f"-T{form}"]
    try:
        result = subprocess.run(
            line, input=text.encode(), capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        problem = f"it had no layout after {_TIMEOUT_SECONDS} s"
    except OSError as error:
        problem = str(error.strerror)
    else:
        if result.returncode == 0 and result.stdout:
            return result.stdout
        said = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        problem = printable(said) or f"exit status {result.returncode}"
    raise NpucError(f"Graphviz's `dot` failed: {problem}; write a .dot file instead")
