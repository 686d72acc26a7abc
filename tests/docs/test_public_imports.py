"""The examples need nothing that is private."""

import ast
import re
from importlib import import_module

import pytest

from helpers.paths import ROOT

REFERENCE = (ROOT / "docs/api.md").read_text(encoding="utf-8")
WHOLLY_PUBLIC = ("npuc.runtime", "npuc.dialects.graph", "npuc.dialects.dfg", "npuc.dialects.lir")
"""The manual describes the names in these on other pages."""


def public_names():
    """Each public module, and each public name with its module's."""
    names = {
        f"{x}.{name}" for x in WHOLLY_PUBLIC for name in dir(import_module(x)) if name[0] != "_"
    }
    for module, section in re.findall(r"(?ms)^## (\S+)\n(.*?)(?=^## |\Z)", REFERENCE):
        names |= {f"{module}.{name}" for name in re.findall(r"(?m)^(?:### )?`(\w+)", section)}
    return names | {name.rpartition(".")[0] for name in names} | {"npuc.runtime.sync"}


PUBLIC = public_names()


def private_uses(source):
    """Imports of private modules, and names or others' attributes with a leading underscore."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [x.name for x in node.names if x.name[:5] == "npuc." and x.name not in PUBLIC]
        elif isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("npuc."):
            found += {f"{node.module}.{alias.name}" for alias in node.names} - PUBLIC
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
        "import npuc.planning.placement.offsets",
        "from npuc import support",
        "from npuc.analysis import liveness",
        "from npuc.passes.lir.allocate import Allocate",
        "from npuc.dialects.ops import _schema",
        "analysis._MODULES",
    ],
)
def test_a_private_use_is_found(line):
    assert private_uses(line)
