"""Convert the plain values of a command line without pydantic.

Typer imports pydantic to convert any value, even that of an absent option, which takes a seventh of
a small compilation. Any value that is not plainly right still goes to Typer, so errors are its own.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args


def convert_plainly(parameters: Iterable[Any]) -> None:
    for parameter in parameters:
        parameter.get_runtime_param = _Converter


class _Converter:
    """Takes the place of the object with which a parameter of Typer's converts its value."""

    def coerce(self, value: Any, param: Any, ctx: Any) -> object:
        if value is None:
            return () if param.multiple or param.nargs == -1 else None
        kind = param.type_descriptor.validation_annotation
        if not _has_conditions(param.type_descriptor.parameter_info):
            if param.multiple:
                items = [_convert(item, *get_args(kind)[:1]) for item in value]
                if None not in items:
                    return items
            elif (converted := _convert(value, kind)) is not None:
                return converted
        by_typer = param.__class__.get_runtime_param(param)
        return by_typer.coerce(value, param=param, ctx=ctx)


def _has_conditions(info: Any) -> bool:
    """Whether the declaration asks more of a value than its type does."""
    on_paths = info.exists or info.writable or info.resolve_path or info.path_type
    bounded = info.min is not None or info.max is not None
    return bool(on_paths or bounded or info.parser or not (info.file_okay and info.dir_okay))


def _convert(text: object, kind: object) -> object:
    """None if the text is not plainly a value of that type."""
    if not isinstance(text, str) or not (text.isprintable() and text):
        return None
    if kind is Path:
        return Path(text) if os.access(text, os.R_OK) or not os.path.exists(text) else None
    if kind is int:
        return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None
    return text if kind is str or text in get_args(kind) else None
