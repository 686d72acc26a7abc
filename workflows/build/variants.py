"""The keys that may have several values, and their permutations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from . import values


class Axis(NamedTuple):
    read: Callable[[object], Any]
    suffixes: dict[Any, str]
    """By value, the default first."""


def _words(suffixes: dict[str, str], **aliases: str) -> Axis:
    return Axis(values.choice(*suffixes, **aliases), suffixes)


AXES = {
    "conv2d_setting": _words(
        {"local_psum": "_local_psum", "inner": "_input_inner", "outer": "_input_outer"}
    ),
    "psum_buffer_placement": _words(
        {"interlayer_buffer": "_psum_in_interlayer_buf", "dedicated_memory": "_psum_in_psum_buf"},
        dedicated_buffer="dedicated_memory",
    ),
    "skip_softmax_op": Axis(values.truth, {False: "_softmax_enabled", True: "_softmax_skipped"}),
    "normalize_scaleshift": Axis(
        values.truth, {True: "_normalized_scaleshift", False: "_non_normalized_scaleshifts"}
    ),
    "transpose_kernel": Axis(values.truth, {False: "", True: "_transposed_kernel"}),
    "disable_op_quantization": Axis(
        values.truth, {False: "_op_quantization_enabled", True: "_op_quantization_disabled"}
    ),
    "optimize_for": _words({"latency": "_for_latency", "memory": "_for_memory"}),
}
SWEEPS: dict[str, tuple[str, ...]] = {
    "false": (),
    **dict.fromkeys(("true", "all"), ("transpose_kernel", "disable_op_quantization")),
    "conv2d_settings": ("conv2d_setting", "psum_buffer_placement"),
    "softmax": ("skip_softmax_op",),
    "normalized_scaleshifts": ("normalize_scaleshift",),
    "op_quantization": ("disable_op_quantization",),
    "transpose_kernel": ("transpose_kernel",),
}
"""The keys that each value of `run_all_variants` sweeps."""


@dataclass(frozen=True)
class Variant:
    name: str
    conv2d_setting: str
    psum_buffer_placement: str
    skip_softmax_op: bool
    normalize_scaleshift: bool
    transpose_kernel: bool
    disable_op_quantization: bool
    optimize_for: str

    @property
    def uses_psum_buffer(self) -> bool:
        return (
            self.conv2d_setting != "local_psum" and self.psum_buffer_placement == "dedicated_memory"
        )


def variants_of(model_name: str, axes: Mapping[str, Sequence[Any]]) -> list[Variant]:
    """A key adds to the name only if it has several values."""
    choices = {key: axes.get(key) or list(axis.suffixes)[:1] for key, axis in AXES.items()}
    found: list[Variant] = []
    for picked in product(*choices.values()):
        chosen = dict(zip(AXES, picked, strict=True))
        suffixes = (AXES[key].suffixes[x] for key, x in chosen.items() if len(choices[key]) > 1)
        found.append(Variant(model_name.lower() + "".join(suffixes), **chosen))
    return found
