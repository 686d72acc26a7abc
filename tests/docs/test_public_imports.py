"""The examples need nothing that is private."""

import ast
from importlib import import_module
from types import ModuleType

import pytest

from helpers.paths import ROOT

PUBLIC_MODULES = {
    "npuc",
    *(f"npuc.{name}" for name in ("analysis", "compiler", "plugins", "quantizer", "runtime")),
    *(f"npuc.{name}" for name in ("compiler.scan", "runtime.sync", "runtime.profiler")),
    *(f"npuc.passes.{name}" for name in ("context", "legalize", "target")),
}
PUBLIC_PACKAGES = ("npuc.dialects.", "npuc.isa.", "npuc.kernels.")
"""Every module in these is public."""


def is_public(module):
    return module in PUBLIC_MODULES or f"{module}.".startswith(PUBLIC_PACKAGES)


def private_uses(source):
    """Imports of private modules, and names or others' attributes with a leading underscore."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [x.name for x in node.names if x.name[:5] == "npuc." and not is_public(x.name)]
        elif isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("npuc."):
            for name in (alias.name for alias in node.names):
                whole = f"{node.module}.{name}"
                member = getattr(import_module(node.module), name, None)
                is_module = member is None or isinstance(member, ModuleType)
                if name.startswith("_") or not is_public(whole if is_module else node.module):
                    found.append(whole)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            named_tuple = node.attr in ("_replace", "_asdict", "_fields")
            if node.attr.startswith("_") and not node.attr.endswith("__") and not named_tuple:
                found.append(ast.unparse(node))
    return found


def test_the_examples_import_only_public_names():
    paths = [x for x in (ROOT / "examples").rglob("*.py") if "build" not in x.parts[-4:]]
    found = {str(path): uses for path in paths if (uses := private_uses(path.read_text()))}
    assert len(paths) > 5 and not found


@pytest.mark.parametrize(
    "line",
    [
        "import npuc.planning.placement",
        "from npuc import support",
        "from npuc.analysis import liveness",
        "from npuc.passes.lir.allocate import Allocate",
        "from npuc.dialects.ops import _schema",
        "analysis._MODULES",
    ],
)
def test_a_private_use_is_found(line):
    assert private_uses(line)
