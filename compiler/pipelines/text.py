"""Pipelines as text: `pass-a,pass-b{option=1}`."""

import re
from collections.abc import Iterable
from typing import Any

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, ParseError

from ...passes.catalogue import format_pass, option_types
from ...support.errors import NpucError, UsageError
from ...support.parsing.values import convert_fields, converter
from ...support.plugins import describe

_BARE_REAL = r'("(?:\\.|[^"\\])*")|(?<=[=,])(-?(?:\d+[eE][-+]?\d+|\.\d+(?:[eE][-+]?\d+)?))(?=[ ,}])'


def parse_specs(text: str) -> list[ArgSpec]:
    tidy = re.sub(r'("(?:\\.|[^"\\])*")|\s*([,{}=])\s*', lambda m: m[1] or m[2], text.strip())
    # xDSL takes a real number only with a digit before its point, and a point before its exponent.
    tidy = re.sub(_BARE_REAL, lambda m: m[1] or f"{float(m[2]):.17e}", tidy)
    try:
        return list(parse_pipeline(tidy))
    except (ArgSpecParseError, ParseError):
        form = 'pass-a,pass-b{n=1 text="x.y=z"}'
        raise UsageError(f"the pipeline {text!r} is malformed; write it as {form}") from None


def configure(kind: Any, spec: ArgSpec) -> Any:
    """An instance of a dataclass, from the options that are written after its name."""
    options = {name.replace("_", "-"): hint for name, hint in option_types(kind).items()}
    given: dict[str, Any] = {}
    for key, values in spec.parameters.items():
        name = key.replace("_", "-")
        is_list = getattr(options.get(name), "__origin__", None) is tuple
        given[name] = values if is_list or len(values) > 1 else values[0] if values else True
    try:
        checked = convert_fields({k: converter(v) for k, v in options.items()}, given, "option")
        return converter(kind)({name.replace("-", "_"): value for name, value in checked.items()})
    except NpucError as error:
        raise UsageError(f"{spec.name}: {error}") from None
    except Exception as error:  # A plugin's class may be abstract, or check its own options.
        raise NpucError(f"the pass {spec.name} cannot be made: {describe(error)}") from error


def format_passes(passes: Iterable[ModulePass]) -> str:
    return ",".join(map(format_pass, passes))
