"""Descriptions of the passes, and their text form."""

import warnings
from dataclasses import MISSING, dataclass, fields
from typing import Any, cast, get_type_hints

from xdsl.passes import ModulePass

from ..support.errors import NpucError, NpucWarning
from ..support.parsing.docstrings import field_docs, summary
from . import changes_values, find_pass, pass_names


@dataclass(frozen=True)
class OptionDescription:
    name: str
    type: str
    default: str
    """As it is written in a pipeline. Empty if the option is required, or an empty list."""
    doc: str


@dataclass(frozen=True)
class PassDescription:
    name: str
    summary: str
    changes_values: bool
    options: list[OptionDescription]


def describe_passes() -> list[PassDescription]:
    """A plugin that does not load is left out, with a warning."""
    descriptions: list[PassDescription] = []
    for name in pass_names():
        try:
            descriptions.append(_describe(find_pass(name)))
        except NpucError as error:
            warnings.warn(str(error), NpucWarning, stacklevel=2)
    return descriptions


def _describe(kind: type[ModulePass]) -> PassDescription:
    docs, hints = field_docs(kind), option_types(kind)
    options = [
        OptionDescription(
            name=field.name.replace("_", "-"),
            type=hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", ""),
            default="" if field.default is MISSING else _format_value(field.default),
            doc=docs.get(field.name, ""),
        )
        for field in fields(kind)
        for hint in [hints[field.name]]
    ]
    return PassDescription(kind.name, summary(kind), changes_values(kind), options)


def option_types(kind: type) -> dict[str, Any]:
    try:
        hints = get_type_hints(kind)
    except NameError as error:
        raise NpucError(f"the options of {kind.__name__} have no usable types: {error}") from None
    return {field.name: hints[field.name] for field in fields(kind)}


def format_pass(step: ModulePass) -> str:
    """As `npuc-opt -p` reads it, with the options that differ from their defaults."""
    options = [
        f"{field.name.replace('_', '-')}={_format_value(value)}".removesuffix("=")
        for field in fields(step)
        if (value := getattr(step, field.name)) != field.default
    ]
    return f"{step.name}{{{' '.join(options)}}}" if options else step.name


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_format_value, cast("tuple[object, ...]", value)))
    if isinstance(value, float):
        return f"{value:.17e}" if "e" in repr(value) else repr(value)
    if not isinstance(value, str):
        return "" if value is None else str(value).lower()
    bare = (
        value.isascii()
        and value.replace("-", "_").isidentifier()
        and value not in ("true", "false")
    )
    return value if bare else '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
