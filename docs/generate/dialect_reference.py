"""docs/dialects.md: the operations and kernels as they are declared, with examples from lit/."""

import inspect
import re
from dataclasses import MISSING, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

from xdsl.irdl import VariadicDef
from xdsl.printer import Printer

from npuc.dialects.dfg import Dfg
from npuc.dialects.graph import Graph
from npuc.dialects.lir import Lir
from npuc.dialects.ops import Op, _schema
from npuc.dialects.syntax import format_value
from npuc.kernels import functions
from npuc.kernels.base import _CATALOGUE, Kernel
from npuc.support.parsing.docstrings import field_docs
from npuc.targets.ethos_u import operations as ethos_u

LIT = Path(__file__).parents[2] / "lit"
DIALECTS = (Graph, Dfg, Lir)
TARGETS_KERNELS = (
    ethos_u.Conv,
    ethos_u.Depthwise,
    ethos_u.Elementwise,
    ethos_u.Pool,
    ethos_u.Bitcast,
)

INTRODUCTION = """\
# Dialect reference

`make docs` generates this page from the declarations. [IR](ir.md) explains the stages
and the syntax.

A parameter with no default is required, and one marked † is written without its key. `x...` is any
number of values. Every operation also has the parameter `layer`, the name of the source model's
layer, written as `from "name"`. The examples are lines of the round-trip tests in `lit/dialects/`,
where names such as `!q` stand for quantised types such as `!graph.quant<i8, 0.5, 0>`.
"""

KERNELS = """\
## Kernels

`dfg.kernel` and the instructions of `lir` call a kernel as `name<key = value, ...>`. The unit is
the `lir` instruction that can call it; `lir.host` can call any. A plugin's custom operator is a
kernel too, as are the operations of the [Ethos-U55](ethos-u.md).
"""

FUNCTIONS = """\
## Functions

The values of `function` in the kernels `unary` and `binary`, and so in `graph.unary` and
`graph.binary`. In `graph`, add, sub and mul are operations of their own.
"""


def type_text(hint) -> str:
    """A type as its values are written in IR."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(f'"{choice}"' for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(type_text(x) for x in arguments if x is not NoneType)
    if origin is tuple:
        return f"[{', '.join('...' if x is ... else type_text(x) for x in arguments)}]"
    return "any" if hint is object else re.sub(r"\B(?=[A-Z])", " ", hint.__name__).lower()


def default_text(default) -> str:
    if default is MISSING:
        return ""
    return "absent" if default is None else f"`{format_value(default, Printer())}`"


def own_doc(cls: type) -> str:
    """On one line. A dataclass that has no docstring is given its signature, which is left out."""
    text = " ".join((vars(cls).get("__doc__") or "").split())
    return "" if text.startswith(f"{cls.__name__}(") else text


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(heads: list[str], rows: list[str]) -> list[str]:
    return [row(*heads), "|---" * len(heads) + "|", *rows, ""] if rows else []


def link(name: str) -> str:
    return f"[{name.partition('.')[2]}](#{name.replace('.', '')})"


def examples() -> dict[str, str]:
    """The first line on which each operation occurs, looking in the `ops.mlir` files first."""
    found = {}
    for path in sorted(LIT.rglob("*.mlir"), key=lambda path: (path.name != "ops.mlir", path)):
        text = path.read_text(encoding="utf-8")
        if "// RUN: %roundtrip" in text:
            for match in re.finditer(r"^ *((?:%[^=\n]+= )?(\w+\.\w+)\b.*)", text, re.MULTILINE):
                # A line that tests escapes in names serves only until a plainer one comes.
                if "\\" in found.get(match[2], "\\"):
                    found[match[2]] = re.sub(r"do \{$", "do { ... }", match[1])
    return found


def values_text(title: str, definitions, docs: dict[str, str]) -> str:
    names = [
        f"`{name}{'...' * isinstance(definition, VariadicDef)}`"
        + (f" ({docs[name].rstrip('.')})" if name in docs else "")
        for name, definition in definitions
    ]
    return f"{title}{'s' * (len(names) > 1)}: {', '.join(names)}." if names else ""


def operation_section(op: type[Op], example: str) -> list[str]:
    definition, docs, hints = op.get_irdl_definition(), field_docs(op), {}
    _, defaults = _schema(op)
    for owner in reversed(op.__mro__):
        if issubclass(owner, Op):
            hints |= inspect.get_annotations(owner, eval_str=True)
    sentences = [
        own_doc(op),
        values_text("Operand", definition.operands, docs),
        values_text("Result", definition.results, docs).replace("Result: `result`", "One result"),
    ]
    keyless = op.LEADING
    if op.parse.__func__ is not Op.parse.__func__:  # Its own syntax has a place for what it needs.
        keyless = tuple(key for key, default in defaults.items() if default is MISSING)
    rows = [
        row(
            f"`{key}`" + "†" * (key in keyless),
            f"`{type_text(hints[key])}`",
            default_text(defaults[key]),
            docs.get(key, ""),
        )
        for key in dict.fromkeys([*keyless, *defaults])
        if key != "layer"
    ]
    return [
        f"### {op.name}\n",
        " ".join(filter(None, sentences)) + "\n",
        f"    {example}\n",
        *table(["Parameter", "Type", "Default", "Meaning"], rows),
    ]


def kernel_row(kernel: type[Kernel]) -> str:
    hints, docs = get_type_hints(kernel), field_docs(kernel)
    parameters = []
    for field in fields(kernel):
        text = f"`{field.name}: {type_text(hints[field.name])}`"
        if field.default is not MISSING:
            text += f" = {default_text(field.default)}"
        parameters.append(f"{text}. {docs[field.name]}" if field.name in docs else text)
    return row(f"`{kernel.name}`", kernel.unit, own_doc(kernel), "<br>".join(parameters))


def page():
    samples = examples()
    operations = {d.name: sorted(d.operations, key=lambda op: op.name) for d in DIALECTS}
    if missing := [op.name for ops in operations.values() for op in ops if op.name not in samples]:
        raise SystemExit(f"no %roundtrip file under lit/ has an example of {', '.join(missing)}")
    index = [
        row(f"[`{name}`](#{name})", ", ".join(link(op.name) for op in ops))
        for name, ops in operations.items()
    ]
    index.append(row("[Kernels](#kernels)", "What `dfg` and `lir` can call"))
    index.append(row("[Functions](#functions)", "What `unary` and `binary` can compute"))
    lines = [INTRODUCTION, *table(["Section", "Holds"], index)]
    for name, ops in operations.items():
        lines.append(f"## {name}\n")
        for op in ops:
            lines += operation_section(op, samples[op.name])
    kernels = [kernel_row(kernel) for _, kernel in sorted(_CATALOGUE.items())]
    kernels += map(kernel_row, TARGETS_KERNELS)
    lines += [KERNELS, *table(["Kernel", "Unit", "Notes", "Parameters"], kernels)]
    lines += [FUNCTIONS]
    families = {
        "unary": functions._OF_ONE | functions._WITH_COEFFICIENTS,
        "binary": functions.BINARY_FUNCTIONS,
    }
    rows = [row(f"`{name}`", ", ".join(sorted(known))) for name, known in families.items()]
    return "\n".join([*lines, *table(["Kernel", "Functions"], rows)])
