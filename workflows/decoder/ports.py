"""The inputs of a decoder, as Hugging Face's exporters name them."""

from collections.abc import Sequence

import numpy as np

from ...frontends.onnx.loading import onnx
from ...kernels import Array, Shape
from ...support.errors import NpucError

TOKENS, POSITIONS, MASK, LOGITS = "input_ids", "position_ids", "attention_mask", "logits"
_NEEDED = (
    f"a decoder is an ONNX model that takes {TOKENS}, {POSITIONS}, {MASK} and past_key_values.*, "
    f"and gives {LOGITS} and present.*"
)


def input_shapes(model: bytes, tokens: int, cached: int) -> dict[str, Shape]:
    """For a run on `tokens` new tokens, after `cached` earlier ones."""
    try:
        body = onnx.load_from_string(model).graph
    except Exception:
        raise NpucError(f"it is no ONNX file; {_NEEDED}") from None
    stored = {tensor.name for tensor in body.initializer}
    declared = {x.name: x.type.tensor_type.shape.dim for x in body.input if x.name not in stored}
    shapes: dict[str, Shape] = {TOKENS: (1, tokens), POSITIONS: (1, tokens)}
    shapes[MASK] = 1, cached + tokens
    ports = {*declared, *(port.name for port in body.output)}
    for name in (name for name in (*shapes, LOGITS) if name not in ports):
        raise NpucError(f"it has no {name}; {_NEEDED}")
    if len(declared) == len(shapes):
        raise NpucError(f"it has no cache; {_NEEDED}")
    for name in (name for name in declared if name not in shapes):
        sizes = [size.dim_value for size in declared[name]][1:]
        if not name.startswith("past"):
            raise NpucError(f"it takes {name!r}, which npuc cannot fill; {_NEEDED}")
        if sizes.count(0) != 1:
            raise NpucError(f"{name!r} must have one open axis beside the batch, for the tokens")
        shapes[name] = 1, *(size or cached for size in sizes)
    return shapes


def token_inputs(tokens: Sequence[int], position: int, cached: int) -> dict[str, Array]:
    """The cache has room for `cached` tokens, and holds the earlier ones at its end."""
    mask = np.arange(cached + len(tokens)) >= cached - position
    positions = position + np.arange(len(tokens))
    return {TOKENS: np.array([tokens]), POSITIONS: positions[None], MASK: mask[None].astype(int)}
