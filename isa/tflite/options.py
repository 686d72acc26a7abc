"""The options of builtin operators. One that no converter reads makes its operator foreign."""

from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

import numpy as np

from .tables import field_places

HARMLESS = {
    "BatchMatMulOptions.AsymmetricQuantizeInputs": "it is for dynamic range, which is foreign",
    "CastOptions.InDataType": "runtimes go by the tensors' types",
    "CastOptions.OutDataType": "runtimes go by the tensors' types",
    "PackOptions.ValuesCount": "it repeats the number of inputs",
    "SplitOptions.NumSplits": "it repeats the number of outputs",
    "SplitVOptions.NumSplits": "it repeats the number of outputs",
    "UnidirectionalSequenceLSTMOptions.AsymmetricQuantizeInputs": (
        "it is for dynamic range, which is foreign"
    ),
    "UnidirectionalSequenceLSTMOptions.ProjClip": "it is for a projection, which is foreign",
    "UnpackOptions.Num": "it repeats the number of outputs",
}
"""The options that no converter reads, and why none can change a native operator's result."""

_NEWER = {("FullyConnectedOptions", 5): "QuantSpec"}
"""Names for the slots that the `tflite` package lacks."""

_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), "POOL_2D"),
    **dict.fromkeys(("MEAN", "SUM"), "REDUCER"),
    **{f"REDUCE_{how}": "REDUCER" for how in ("ALL", "ANY", "MAX", "MIN", "PROD")},
    "L2_NORMALIZATION": "L2_NORM",
}
"""The native operators whose tables are not named after them."""


class Field(NamedTuple):
    slot: int
    default: Any
    getter: Callable[[Any], Any]


class Options(NamedTuple):
    table: str
    values: dict[str, Any]
    """Empty if the table is another operator's, as runtimes then take no notice of it."""
    changed: tuple[str, ...]
    """The fields that differ from their defaults, and those that have no known default."""
    slots: int
    """The least number of slots that the table's schema must have."""

    def unread(self, read: set[str]) -> list[str]:
        return [x for x in self.changed if x not in read and f"{self.table}.{x}" not in HARMLESS]


NO_OPTIONS = Options("", {}, (), 0)


def generated_class(name: str) -> Any:
    """A class of the `tflite` package, or None if it has none of that name."""
    module = generated_module(name)
    return module and getattr(module, name)


@cache
def generated_module(name: str) -> Any:
    """The module of such a class, which also has the functions that build its table.

    Only that one file is run. Importing the package runs nearly 200, which takes 40 ms.
    """
    package = find_spec("tflite")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if not (spec and spec.loader):
        return None
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


class _EmptyTable:
    """Notes which entry of the vtable a generated getter looks at."""

    entry = 0

    def Offset(self, entry: int) -> int:
        self.entry = entry
        return 0


@cache
def fields_of(kind: type) -> dict[str, Field]:
    """The fields of a class that FlatBuffers generated, which offers them as methods."""
    instance: Any = kind()
    empty = instance._tab = _EmptyTable()
    fields: dict[str, Field] = {}
    for name, getter in vars(kind).items():
        plain = hasattr(getter, "__code__") and getter.__code__.co_argcount == 1
        if plain and not name.endswith(("Length", "IsNone")):
            default = getter(instance)
            fields[name.removesuffix("AsNumpy")] = Field(empty.entry // 2 - 2, default, getter)
    return fields


def slot_count(kind: type) -> int:
    return max((field.slot + 1 for field in fields_of(kind).values()), default=0)


def belongs_to(table: str, operator: str) -> bool:
    return table.upper() == _TABLES.get(operator, operator).replace("_", "") + "OPTIONS"


def read_options(table: str, operator: str, data: bytes, position: int) -> Options:
    slots, values, changed, known = field_places(data, position), dict[str, Any](), list[str](), 0
    if kind := generated_class(table):
        instance, known = kind(), slot_count(kind)
        instance.Init(data, position)
        for name, field in fields_of(kind).items():
            value = values[name] = field.getter(instance)
            if isinstance(value, np.ndarray) or value != field.default:
                changed.append(name)
    # A slot below `known` that has no getter is a deprecated one.
    changed += [_NEWER.get((table, slot), f"field {slot}") for slot in slots if slot >= known]
    own = belongs_to(table, operator)
    return Options(table, values if own else {}, tuple(changed), max(slots, default=-1) + 1)
