"""The version of the IR's text, and the migrations that read earlier versions.

A migration rewrites the parameters of one operation as it is parsed, before they are checked.
Text without a version is hand-written and may be in any version's form. It goes through every
migration, so a migration must leave parameters that are already in the new form alone.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Attribute
from xdsl.parser import Parser

from ..kernels.base import require
from ..support.parsing.values import convert
from .tensors import tensor_of

IR_VERSION = 2

Params = dict[str, Any]
Migration = Callable[[Params, Sequence[Attribute]], Params]
"""From an operation's written parameters and result types to its new parameters."""


def _tile_to_mapping(params: Params, types: Sequence[Attribute]) -> Params:
    """Version 1 had one level, with `tile`, `channels_outer` and `buffers` on the kernel itself."""
    if "mapping" in params or not params.keys() & {"tile", "channels_outer", "buffers"}:
        return params
    level = {key: params.pop(key) for key in ("tile", "buffers") if key in params}
    if convert(bool, params.pop("channels_outer", False)) and types:
        level["order"] = tuple(range(tensor_of(types[0]).rank))[-1:]
    return params | {"mapping": (level,)}


MIGRATIONS: dict[int, dict[str, Migration]] = {1: {"dfg.kernel": _tile_to_mapping}}
"""For each earlier version, by operation name, the step to the version after it."""


def set_version(parser: Parser, written: object) -> None:
    """Record the version that a container declares, for the operations in its body."""
    version = convert(int, written)
    known = 1 <= version <= IR_VERSION
    require(known, f"the text has IR version {version}; this npuc reads up to {IR_VERSION}")
    vars(parser)["ir_version"] = version  # Any xDSL parser may be reading the text.


def migrate(parser: Parser, name: str, params: Params, types: Sequence[Attribute]) -> Params:
    """The parameters of the operation that `parser` is reading, in the current version's form."""
    for version in range(vars(parser).get("ir_version", 1), IR_VERSION):
        if migration := MIGRATIONS[version].get(name):
            params = migration(params, types)
    return params
