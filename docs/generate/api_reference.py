"""docs/api.md, from the docstrings of the names that plugins and researchers may import."""

import inspect
from dataclasses import MISSING, fields, is_dataclass
from importlib import import_module
from typing import Any

from npuc.support.parsing.docstrings import field_docs

PUBLIC = {
    "npuc.compiler": "compile load lower run_passes Module",
    "npuc.analysis": "*",
    "npuc.plugins": "*",
    "npuc.passes.context": "PassContext Figures",
    "npuc.passes.target": "Target Refusal Handover ConstantEncoding load_target target_of",
    "npuc.passes.legalize": "Legalization SpeculativeBuilder LEGALIZATIONS",
    "npuc.frontends": "write_model",
    "npuc.dialects.graph": "GraphBuilder",
    "npuc.dialects.dfg": "Mapping Level",
    "npuc.dialects.lir": "InstructionOp",
    "npuc.dialects.tensors": "tensor_of Tensor Element Quant",
    "npuc.dialects.structure": "container_of ops_of",
    "npuc.dialects.ops": "param",
    "npuc.isa.machine": "Machine Memory Engine Ordering Unit MacArray VectorLanes Stream Processor "
    "Storage Driver InstructionMemory Power",
    "npuc.isa.parameters": "Parameter",
    "npuc.isa.views": "View Ring ITEM_BYTES packed_strides blocked_strides",
    "npuc.isa.strides": "Blocked Strides",
    "npuc.isa.instructions": "Instruction Call Wait Repeat unroll",
    "npuc.isa.program": "Program Port Layer Footprint Segment",
    "npuc.kernels": "Kernel Spec Work Array Shape build_kernel",
    "npuc.kernels.convolution": "Conv",
    "npuc.kernels.functions": "Unary Binary",
    "npuc.kernels.rounding": "NO_CLAMP Rounding",
}
INTRODUCTION = """\
# Python reference

`make docs` writes this page from the docstrings. It lists what a [plugin](plugins.md) may import.
All that `npuc.dialects.graph`, `.dfg` and `.lir` export is public too: see
[Dialects](dialects.md). [The runtime](runtime.md) and [the quantizer](quantizer.md#python) list
their own names.
"""


def public_names(module: str) -> list[str]:
    return import_module(module).__all__ if PUBLIC[module] == "*" else PUBLIC[module].split()


def _doc(member: Any) -> str:
    """Its own, and not one that it inherits or that a dataclass makes up from its signature."""
    text = (vars(member) if inspect.isclass(member) else {"__doc__": member.__doc__})["__doc__"]
    made_up = not text or text.startswith(f"{getattr(member, '__name__', '')}(")
    return "" if made_up else " ".join(text.split())


def _with_default(name: str, default: object) -> str:
    simple = default is None or type(default) in (bool, int, float, str)
    return f"{name}={default!r}" if simple else name


def _call(name: str, function: Any) -> str:
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    words = (stars.get(x.kind, "") + _with_default(x.name, x.default) for x in parameters)
    return f"{name}({', '.join(words)})"


def _members(kind: type) -> dict[str, str]:
    """The fields, and the other members that have a docstring, by how each is written."""
    docs, own = field_docs(kind), vars(kind)
    defaults = dict.fromkeys(getattr(kind, "_fields", ()), MISSING)
    defaults |= getattr(kind, "_field_defaults", {})
    defaults |= {x.name: x.default for x in fields(kind)} if is_dataclass(kind) else {}
    members = {_with_default(name, value): docs.get(name, "") for name, value in defaults.items()}
    for name in dict.fromkeys([*own.get("__annotations__", ()), *own]):
        if isinstance(member := own.get(name), property) and member.__doc__:
            members[name] = _doc(member)
        elif inspect.isfunction(member) and member.__doc__:
            members[_call(name, member)] = _doc(member)
        elif name in docs and name not in defaults and name in own.get("__annotations__", ()):
            members[name] = docs[name]
    return {usage: text for usage, text in members.items() if usage[0] != "_"}


def _entry(name: str, member: Any) -> str:
    if inspect.isfunction(member):
        return f"### `{_call(name, member)}`\n\n{_doc(member)}".strip() + "\n"
    if not (inspect.isclass(member) and member.__module__.startswith("npuc.")):
        return f"### `{name}`\n"
    rows = [f"- `{usage}`{': ' * bool(text)}{text}" for usage, text in _members(member).items()]
    return "\n\n".join(filter(None, [f"### `{name}`", _doc(member), "\n".join(rows)])) + "\n"


def page() -> str:
    parts, seen = [INTRODUCTION], {}
    for module in PUBLIC:
        parts.append(f"## {module}\n")
        for name in public_names(module):
            member = getattr(import_module(module), name)
            home = seen.setdefault(id(member), module)
            parts.append(_entry(name, member) if home == module else f"`{name}` is as in {home}.\n")
    return "\n".join(parts)
