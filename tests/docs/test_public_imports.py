"""The examples and the built-in targets need nothing that is private."""

import ast
import re
from importlib import import_module
from importlib.util import resolve_name
from pkgutil import iter_modules

import pytest

from helpers.paths import ROOT
from npuc import kernels

REFERENCE = (ROOT / "docs/api.md").read_text(encoding="utf-8")
WHOLLY_PUBLIC = (
    *("npuc.runtime", "npuc.dialects.graph", "npuc.dialects.dfg", "npuc.dialects.lir"),
    *("npuc.kernels", *(x.name for x in iter_modules(kernels.__path__, "npuc.kernels."))),
)
"""The reference says that these are public, and does not list their names."""
TARGETS = sorted(path.parent.name for path in ROOT.glob("targets/*/__init__.py"))


def public_names():
    """Each public module, and each public name with its module's."""
    names = {
        f"{x}.{name}" for x in WHOLLY_PUBLIC for name in dir(import_module(x)) if name[0] != "_"
    }
    for module, section in re.findall(r"(?ms)^## (\S+)\n(.*?)(?=^## |\Z)", REFERENCE):
        names |= {f"{module}.{name}" for name in re.findall(r"(?m)^(?:### )?`(\w+)", section)}
    names |= set(re.findall(r"Class `(\S+)`", (ROOT / "docs/passes.md").read_text("utf-8")))
    return names | {name.rpartition(".")[0] for name in names} | {"npuc.runtime.sync"}


PUBLIC = public_names()
MODULES = {name.rpartition(".")[0] for name in PUBLIC}


def private_uses(source, package=""):
    """Uses of npuc's private names, and of others' attributes with a leading underscore.

    `package` is where the source lies. A target may import its own names that have no underscore.
    """
    nodes, names, imported = list(ast.walk(ast.parse(source))), set(), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package or "example")
            imported |= {x.asname or x.name: f"{module}.{x.name}" for x in node.names}
    found = []
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            named_tuple = node.attr in ("_replace", "_asdict", "_fields")
            if node.attr.startswith("_") and not node.attr.endswith("__") and not named_tuple:
                found.append(ast.unparse(node))
            elif (module := imported.get(ast.unparse(node.value))) in MODULES:
                names.add(f"{module}.{node.attr}")
    own = ".".join(package.split(".")[:3]) + "."
    return found + [
        name
        for name in names.union(imported.values()) - PUBLIC
        if name.startswith("npuc.") and ("._" in name or not name.startswith(own))
    ]


def test_the_examples_import_only_public_names():
    paths = [x for x in (ROOT / "examples").rglob("*.py") if "build" not in x.parts[-4:]]
    found = {str(path): uses for path in paths if (uses := private_uses(path.read_text()))}
    assert len(paths) > 5 and not found


@pytest.mark.parametrize("target", TARGETS)
def test_a_built_in_target_imports_only_public_names(target):
    found = {}
    for path in (ROOT / "targets" / target).rglob("*.py"):
        package = ".".join(("npuc", *path.parent.relative_to(ROOT).parts))
        if uses := private_uses(path.read_text(encoding="utf-8"), package):
            found[str(path)] = uses
    assert not found


@pytest.mark.parametrize(
    "line",
    [
        "import npuc.planning.placement.offsets",
        "from npuc import support",
        "from npuc.analysis import footprints",
        "from npuc.passes.lir.allocate import container_of",
        "from npuc.passes.lir import allocate; allocate.container_of",
        "from npuc.dialects.ops import _schema",
        "from npuc.kernels.base import _CATALOGUE",
        "analysis._MODULES",
        "from ...planning.placement import offsets",
        "from ..warboy import WARBOY",
        "from .machine import _unfitted",
    ],
)
def test_a_private_use_is_found(line):
    assert private_uses(line, "npuc.targets.axon")
