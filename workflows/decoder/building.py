"""From a decoder with open shapes to its two programs, which keep the cache as state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...compiler import compile
from ...passes.graph.cache_as_state import CacheAsState
from ...passes.graph.fuse_qdq import FuseQdq
from ...reports.quantization import QuantizationReport
from ...support.errors import UsageError, error_context
from ...support.files import PathLike, Source, make_folder, read_file, read_source, write_atomically
from ...support.progress import counted
from .calibration import CalibratedDecoder
from .ports import input_shapes

CONTEXT, PREFILL_TOKENS = 128, 16
_FILES = "prefill.enf", "decode.enf"


class Programs(NamedTuple):
    prefill: bytes
    """Takes several tokens of the prompt at once."""
    decode: bytes
    """Takes one token."""
    quantization: QuantizationReport | None = None

    def save(self, folder: PathLike) -> None:
        make_folder(folder)
        for name, program in zip(_FILES, (self.prefill, self.decode), strict=True):
            write_atomically(Path(folder, name), program)

    @staticmethod
    def load(folder: PathLike) -> "Programs":
        prefill, decode = (read_file(Path(folder, name)) for name in _FILES)
        return Programs(prefill, decode)


def build_programs(
    model: Source,
    calibration_tokens: Sequence[int] | None = None,
    *,
    context: int = CONTEXT,
    prefill_tokens: int | None = None,
    quantizer_options: Mapping[str, Any] = {},
    **options: Any,
) -> Programs:
    """The model is quantised first if there are `calibration_tokens`. `options` are `compile`'s."""
    prefill_tokens = min(PREFILL_TOKENS, context) if prefill_tokens is None else prefill_tokens
    if not 1 <= prefill_tokens <= context:
        raise UsageError(f"the prefill must take from 1 to {context:,} tokens, the context")
    if options.keys() & {"input_shape", "batch_size", "passes"}:
        raise UsageError("a decoder's shapes follow from its context, and its passes are fixed")
    if quantizer_options and calibration_tokens is None:
        raise UsageError("the quantizer's options need a calibration text")
    name, data = read_source(model)
    with error_context(name):
        shapes = [input_shapes(data, tokens, context) for tokens in (prefill_tokens, 1)]
    calibrated = None
    if calibration_tokens is not None:
        calibrated = CalibratedDecoder(model, data, calibration_tokens, context, quantizer_options)
    later = {**options.get("insert_after", {})}
    later[FuseQdq.name] = ",".join(filter(None, (CacheAsState.name, later.get(FuseQdq.name))))
    options |= {"insert_after": later}
    prefill, decode = (
        compile(calibrated.quantized(fixed), **options)
        if calibrated
        else compile(model, input_shape=fixed, **options)
        for fixed in counted(shapes, len(shapes), "compiling", "programs")
    )
    return Programs(prefill, decode, calibrated and calibrated.report)
