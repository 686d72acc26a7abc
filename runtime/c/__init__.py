"""The C runtime, from Python: its sources, and which instructions it can run."""

import re
from functools import cache
from pathlib import Path

from ...isa.instructions import Instruction, written_instructions
from ...isa.program import Program
from ...isa.strides import Blocked
from ...isa.views import View
from ...support.errors import NpucError
from ...support.files import PathLike, make_folder, write_atomically

SOURCES = Path(__file__).parent

_ON_REALS = {"add", "sub", "mul", "div", "max", "min", "prelu", "squared_difference"}


def refusal(program: Program) -> str | None:
    """The first layer that the C runtime cannot run, and why."""
    for item in written_instructions((*program.load, *program.run)):
        if why := _refusal(item):
            layer = program.layers[item.layer]
            return f"{layer.name}: the C runtime has no {layer.operator}{why}"
    for port in (*program.inputs, *program.outputs):
        if why := _view_refusal(port.view):
            return f"{port.name}: the C runtime has no input or output{why}"
    return None


def _view_refusal(view: View) -> str:
    plain = all(not isinstance(stride, Blocked) and stride >= 0 for stride in view.strides)
    return "" if plain else " with a blocked axis or a negative stride"


@cache
def _kernels() -> dict[str, str]:
    """What each kernel takes, from its definition in the C sources."""
    text = "".join(path.read_text(encoding="utf-8") for path in SOURCES.glob("executor/*.c"))
    return dict(re.findall(r"NPUC_KERNEL\((\w+), \d+, \d+, ON_(\w+)\)", text))


def kernel_names() -> set[str]:
    return set(_kernels())


def kernels_of(program: Program) -> list[str]:
    return sorted({x.call.kernel for x in written_instructions((*program.load, *program.run))})


def _refusal(instruction: Instruction) -> str:
    name, parameters = instruction.call.kernel, dict(instruction.call.parameters)
    for why in filter(None, map(_view_refusal, instruction.inputs + instruction.outputs)):
        return why
    takes, function = _kernels().get(name), parameters.get("function")
    transcendental = name == "unary" or (name == "binary" and function not in _ON_REALS)
    for view in (*instruction.inputs[:1], *instruction.outputs[:1]):
        on_floats = takes in ("REALS", "NUMBERS") and not transcendental
        if view.dtype == "float32" and on_floats:
            continue
        if takes != "ANYTHING" and view.dtype.startswith("float"):
            return f" on {view.dtype}; quantise the model"
        if view.dtype in ("float16", "uint64") and name == "pad" and parameters.get("value"):
            return f" on {view.dtype}, with a value other than 0"
        if view.dtype == "uint64" and (takes != "ANYTHING" or name == "cast"):
            return " on uint64"
    if name == "local_response" and not (parameters["bias"] > 0 <= parameters["alpha"]):
        return " whose bias is not positive, or whose alpha is negative"
    if not takes or ("scales" in parameters and transcendental):
        return ", as it computes mostly on integers"
    return ""


def write_sources(folder: PathLike, force: bool = False) -> list[Path]:
    """Copy the runtime there. A file that differs is replaced only with `force`."""
    files = {
        Path(folder, path.relative_to(SOURCES)): path.read_bytes()
        for path in sorted(SOURCES.rglob("*"))
        if path.suffix in (".c", ".h", ".ld", ".txt", ".yml") or path.name == "Kconfig"
    }
    # Users compile executor/*.c, so a source of an earlier runtime would break their build.
    stale = sorted(set(Path(folder).glob("executor/*.c")) - set(files))
    if stale and not force:
        raise NpucError(f"{stale[0]} is not one of npuc's; give --force to rename it to .c.old")
    for path, content in files.items():
        if path.is_file() and not force and path.read_bytes() != content:
            raise NpucError(f"{path} differs from npuc's; give --force to replace it")
    for path in stale:
        path.replace(path.with_suffix(".c.old"))
    for path, content in files.items():
        make_folder(path.parent)
        write_atomically(path, content)
    return list(files)
