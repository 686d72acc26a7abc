"""The options that a search may set, with those in `fe_args` as options of their own."""

import warnings
from collections.abc import Mapping
from typing import Any

from ...compiler.options import DECLARED, Options
from ...compiler.options.fe_args import fe_arg_names, find_fe_arg, format_fe_args, parse_fe_args
from ...compiler.pipelines.defaults import TargetSpec, default_pipeline
from ...support.compilation_record import muted
from ...support.errors import NpucError, NpucWarning
from ...support.plugins.option import Option, Value

Choices = Mapping[str, Any]
"""Values by the options' names."""
_LIMIT = Option(
    name="memory_limit",
    default=0,
    bounds=(1, 1 << 62),
    doc="The fastest program within this working memory.",
    page="docs/optimiser.md#goals-and-limits",
)
"""A compilation has no limit by default, and the one worth trying depends on the chip."""


def searchable() -> dict[str, Option]:
    options = {name: option for name, option in DECLARED.items() if option.objectives}
    options[_LIMIT.name] = _LIMIT
    for name in fe_arg_names():
        try:
            options.setdefault(name, find_fe_arg(name))
        except NpucError as error:
            warnings.warn(str(error), NpucWarning, stacklevel=2)
    return options


def flattened(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options of `compile`, with each option in `fe_args` as a key of its own."""
    others = {name: value for name, value in options.items() if name != "fe_args"}
    return others | parse_fe_args(options.get("fe_args", ""))


def as_options(choices: Choices) -> dict[str, Any]:
    """The inverse of `flattened`."""
    flags = set(fe_arg_names()) - set(DECLARED)
    options = {name: value for name, value in choices.items() if name not in flags}
    text = format_fe_args({name: choices[name] for name in sorted(flags & set(choices))})
    return options | ({"fe_args": text} if text else {})


@muted()
def changes_passes(choices: Choices, name: str, value: Value) -> bool:
    """Whether the option acts on the target's pipeline, which may lack the pass that it steers."""

    def passes(given: Choices) -> object:
        options = Options.of(as_options(given))
        return default_pipeline(TargetSpec.of(options.target_npu, options.machine), options)

    try:
        return passes(choices) != passes({**choices, name: value})
    except NpucError:  # Its trial will record why.
        return True


def describe(choices: Choices) -> str:
    shown = {k: str(x).lower() if isinstance(x, bool) else x for k, x in choices.items()}
    return " ".join(f"{k}={x:g}" if isinstance(x, float) else f"{k}={x}" for k, x in shown.items())
