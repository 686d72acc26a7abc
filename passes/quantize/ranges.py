"""The ranges of a model's tensors, the names that they go by, and their JSON file."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...support.errors import NpucError, error_context, unknown
from ...support.files import PathLike, read_file, write_atomically
from .float_casts import Port, port_value

RANGES_VERSION = 2
REARRANGING = graph.ReshapeOp | graph.TransposeOp
Range = tuple[float, float]
Gains = dict[str, Array]
"""What equalisation multiplies each channel by, under the name of the first such tensor."""
T = TypeVar("T")


def tensor_names(
    model: graph.ModelOp, value_at: Callable[[Port], SSAValue] = port_value
) -> dict[SSAValue, str]:
    """Of the float tensors that depend on the inputs: a port's name, or else the layer's.

    Of fused layers the first counts, which stays the same when the model is written and read back.
    """
    ports = [*ops_of(model, graph.InputOp), *ops_of(model, graph.OutputOp)]
    by_port = {value_at(op): op.port for op in reversed(ports)}
    taken, names = dict.fromkeys(by_port.values(), 0), dict[SSAValue, str]()
    for op in model.block.ops:
        for value in () if isinstance(op, graph.ConstantOp) else op.results:
            if tensor_of(value).dtype != "float32":
                continue
            if value in by_port:
                names[value] = by_port[value]
                continue
            first = getattr(op, "port", "") or getattr(op, "layer", "").partition(";")[0] or op.name
            name = wish = f"{first}/{op.title}" if isinstance(op, REARRANGING) else first
            while name in taken:
                taken[wish] += 1
                name = f"{wish}_{taken[wish]}"
            names[value], taken[name] = name, 0
    return names


@dataclass(frozen=True)
class Channels:
    """Statistics for each index of a tensor's last axis."""

    mean: Array
    peak: Array
    """The greatest magnitude to expect, up to the tensor's own."""


def renamed(table: Mapping[str, T], old: Mapping[str, str]) -> dict[str, T]:
    return {name: table[was] for name, was in old.items() if was in table}


class Ranges(dict[str, Range]):
    """`{tensor: (least, greatest)}`. It also carries what bias correction and equalisation need."""

    def __init__(self, ranges: Mapping[str, Any] = {}) -> None:
        super().__init__({name: _checked(name, pair) for name, pair in ranges.items()})
        self.channels: dict[str, Channels] = dict(getattr(ranges, "channels", {}))
        self.symmetric: bool = getattr(ranges, "symmetric", False)
        """Whether zero points are to be 0."""
        self.gains: Gains = dict(getattr(ranges, "gains", {}))
        """The gains of equalisation. The ranges are those of the model with these applied."""
        self.int16: set[str] = set(getattr(ranges, "int16", ()))
        """The tensors that have 16 bits, wherever they are codes."""
        self.floats: set[str] = set(getattr(ranges, "floats", ()))
        """The results of the layers that stay float."""

    def renamed(self, old: Mapping[str, str]) -> "Ranges":
        """For another form of the model. `old` has each of its tensors' names in this one."""
        twin = Ranges(renamed(self, old))
        twin.gains, twin.channels = renamed(self.gains, old), renamed(self.channels, old)
        twin.int16, twin.floats = (
            {n for n in old if old[n] in x} for x in (self.int16, self.floats)
        )
        twin.symmetric = self.symmetric
        return twin

    def save(self, path: PathLike) -> None:
        channels = {
            name: {"mean": x.mean.tolist(), "peak": x.peak.tolist()}
            for name, x in self.channels.items()
        }
        lines = [f'"version": {RANGES_VERSION}', f'"symmetric": {json.dumps(self.symmetric)}']
        gains = {name: factors.tolist() for name, factors in self.gains.items()}
        lines += [
            f'"{key}": {json.dumps(sorted(getattr(self, key)))}' for key in ("int16", "floats")
        ]
        for key, table in (("ranges", self), ("gains", gains), ("channels", channels)):
            rows = ",\n".join(
                f"    {json.dumps(name)}: {json.dumps(x)}" for name, x in table.items()
            )
            lines.append(f'"{key}": {{\n{rows}\n  }}')
        write_atomically(path, "{\n  " + ",\n  ".join(lines) + "\n}\n")

    @staticmethod
    def load(path: PathLike) -> "Ranges":
        """What `save` wrote, or a plain object of ranges as `json.dump` writes one."""
        data = read_file(path)
        with error_context(str(path)):
            try:
                content = json.loads(data, object_pairs_hook=_without_repeats)
            except (ValueError, RecursionError) as error:
                raise NpucError(f"it is not JSON: {error}") from None
            return _from_json(_table(content, "the file"))


def _checked(name: str, pair: Any) -> Range:
    try:
        low, high = (float(x) for x in pair if not isinstance(x, str | bool))
    except (TypeError, ValueError, OverflowError):
        raise NpucError(f"the range of {name!r} must be two numbers, least and greatest") from None
    if not (isfinite(low) and isfinite(high) and low <= high and max(-low, high) < 1e38):
        raise NpucError(f"the range of {name!r}, {low:g} to {high:g}, must be finite and in order")
    return low, high


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise NpucError(f"the key {key!r} is there twice")
        table[key] = value
    return table


def _table(value: object, role: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise NpucError(f"{role} must be a JSON object")
    return cast("dict[str, Any]", value)


def _from_json(content: dict[str, Any]) -> Ranges:
    if not any(isinstance(value, dict) for value in content.values()):
        return Ranges(content)
    keys = ("version", "symmetric", "int16", "floats", "ranges", "gains", "channels")
    for key in content.keys() - keys:
        raise NpucError(unknown("key", key, keys))
    version, symmetric = content.get("version"), content.get("symmetric", False)
    if type(version) is not int or not 1 <= version <= RANGES_VERSION:
        raise NpucError(
            f"its version is {version!r}; it must be a whole number up to {RANGES_VERSION}"
        )
    if not isinstance(symmetric, bool):
        raise NpucError(f"symmetric must be true or false, not {symmetric!r}")
    ranges = Ranges(_table(content.get("ranges"), "ranges"))
    ranges.symmetric = symmetric
    ranges.int16, ranges.floats = (_names(content.get(x, []), x) for x in ("int16", "floats"))
    for name, factors in _table(content.get("gains", {}), "gains").items():
        ranges.gains[name] = _numbers(factors, f"the gains of {name!r}")
        if (ranges.gains[name] <= 0).any():
            raise NpucError(f"the gains of {name!r} must be positive")
    for name, entry in _table(content.get("channels", {}), "channels").items():
        columns = _table(entry, f"the channels of {name!r}")
        mean, peak = (
            _numbers(columns.get(key), f"the {key} of {name!r}") for key in ("mean", "peak")
        )
        ranges.channels[name] = Channels(mean, peak)
    return ranges


def _names(values: object, role: str) -> set[str]:
    items = cast("list[Any]", values if isinstance(values, list) else [None])
    if not all(isinstance(x, str) for x in items):
        raise NpucError(f"{role} must be a list of tensors' names")
    return set(items)


def _numbers(values: object, role: str) -> Array:
    items = cast("list[Any]", values if isinstance(values, list) else [None])
    if not all(type(x) in (int, float) and abs(x) < 1e38 for x in items):
        raise NpucError(f"{role} must be a list of finite numbers")
    return np.array(items, np.float64)
