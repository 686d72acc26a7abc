"""Warnings for a job that builds, but perhaps not as its author expects."""

from collections.abc import Iterator, Sequence

from ...compiler.scan import scan
from .log import Code, error_code
from .settings import Settings
from .variants import Variant

_NEEDS = {
    "test_data": (
        "test_labels", "test_vectors", "header_file_test_vector_cnt", "precision_threshold",
        "precision_margin", "reshape_input", "get_quantized_data", "user_handle_test_labels",
        "user_handle_accuracy_results",
    ),
    "float_model": ("train_data",),
}  # fmt: skip


def ineffective_settings(settings: Settings, variants: Sequence[Variant]) -> Iterator[str]:
    if {"conv2d_setting", "psum_buffer_placement"} & settings.axes.keys():
        yield "conv2d_setting and psum_buffer_placement only choose whether the psum buffer is used"
    if settings.op_radix > 0 and not any(x.disable_op_quantization for x in variants):
        yield "op_radix has no effect without disable_op_quantization"
    for needed, keys in _NEEDS.items():
        if not getattr(settings, needed) and (idle := [x for x in keys if getattr(settings, x)]):
            yield f"without {needed}, there is no effect of {', '.join(idle)}"
    if settings.tflite_model and settings.float_model and settings.train_data:
        yield "train_data has no effect beside tflite_model"


def vendor_rejections(graph_text: bytes, target: str) -> Iterator[str]:
    with error_code(Code.COMPILER):
        verdict = scan(graph_text, target_npu=target)
    for first in (*verdict.problems, *(x for x in verdict.layers if x.status == "rejected"))[:1]:
        yield f"{verdict.consequence}, as `npuc scan` shows: {first.reason}"
