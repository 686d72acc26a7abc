"""The options in `fe_args`, which switch and steer single passes."""

import re
from collections.abc import Mapping
from typing import Any

from ...support.errors import NpucError, UsageError, error_context, unknown
from ...support.plugins import load_plugin, plugin_names
from ...support.plugins.option import Option, Value, dropping, inserting, setting


def _quantized_ports(_: object) -> Any:
    from ...passes.graph.quantized_ports import QuantizedPorts

    return QuantizedPorts()


def _own(**fields: Any) -> Option:
    return Option(page=f"docs/options.md#{fields['name']}", **fields)


FE_ARGS = (
    _own(
        name="keep-islands",
        default=False,
        doc="Keep small groups of layers on the NPU, even where the host would finish them sooner.",
        edit=setting("dfg-partition", "keep_islands"),
    ),
    _own(
        name="legalize",
        default=True,
        doc="Rewrite the layers that the target rejects into ones that it accepts.",
        edit=dropping("graph-legalize"),
    ),
    _own(
        name="elide-copies",
        default=True,
        doc="From level 2, make slices views, and compute straight into concatenations.",
        edit=dropping("dfg-elide-copies"),
    ),
    _own(
        name="in-place",
        default=True,
        doc="From level 2, let a kernel overwrite its input.",
        edit=setting("dfg-plan-memory", "in_place"),
    ),
    _own(
        name="max-slowdown",
        default=1.25,
        values=(4.0,),
        bounds=(1, 1000),
        doc="The most cycles that the goal `memory` may take, as a multiple of the fewest. "
        "Unless it is given, a target with a planner of its own may use another rule.",
        edit=setting("dfg-plan-memory", "slowdown"),
    ),
    _own(
        name="quantized-io",
        default=False,
        doc="Take and give 8-bit codes where the model would quantise its float inputs and "
        "dequantise its outputs on the host. The application must then do that itself.",
        changes_contract=True,
        edit=inserting(_quantized_ports, after="graph-fuse-qdq"),
    ),
)
_BY_NAME = {option.name: option for option in FE_ARGS}


def fe_arg_names() -> list[str]:
    return list(dict.fromkeys([*_BY_NAME, *plugin_names("option")]))


def find_fe_arg(name: str) -> Option:
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name not in plugin_names("option"):
        raise UsageError(unknown("flag", name, fe_arg_names()))
    option = load_plugin("option", name)
    if not isinstance(option, Option) or option.name != name or option.edit is None:
        raise NpucError(f"the option plugin {name!r} must be an Option of that name, with an edit")
    return option


def parse_fe_args(text: str) -> dict[str, Value]:
    """From `name=value` with spaces between. A lone name turns a switch on."""
    given: dict[str, Value] = {}
    with error_context("fe_args"):
        for word in re.sub(r"\s*=\s*", "=", text).split():
            name, equals, value = word.partition("=")
            if name in given:
                raise UsageError(f"{name} is given twice")
            given[name] = find_fe_arg(name).parse(value if equals else "true")
    return given


def format_fe_args(values: Mapping[str, object]) -> str:
    return " ".join(f"{k}={int(x) if isinstance(x, bool) else x}" for k, x in values.items())
