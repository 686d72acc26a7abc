"""The keys that may have several values, and their permutations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

SUFFIXES: dict[str, dict[Any, str]] = {
    "conv2d_setting": {
        "local_psum": "_local_psum",
        "inner": "_input_inner",
        "outer": "_input_outer",
    },
    "psum_buffer_placement": {
        "interlayer_buffer": "_psum_in_interlayer_buf",
        "dedicated_memory": "_psum_in_psum_buf",
    },
    "skip_softmax_op": {False: "_softmax_enabled", True: "_softmax_skipped"},
    "normalize_scaleshift": {False: "_non_normalized_scaleshifts", True: "_normalized_scaleshift"},
    "transpose_kernel": {False: "", True: "_transposed_kernel"},
    "disable_op_quantization": {
        False: "_op_quantization_enabled",
        True: "_op_quantization_disabled",
    },
    "optimize_for": {"latency": "_for_latency", "memory": "_for_memory"},
}
"""For each variant key, what each value adds to a variant's name. The default value is first."""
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
    choices = {key: axes.get(key) or list(values)[:1] for key, values in SUFFIXES.items()}
    found: list[Variant] = []
    for picked in product(*choices.values()):
        chosen = dict(zip(SUFFIXES, picked, strict=True))
        suffixes = (SUFFIXES[key][x] for key, x in chosen.items() if len(choices[key]) > 1)
        found.append(Variant(model_name.lower() + "".join(suffixes), **chosen))
    return found
