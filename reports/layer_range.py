"""Reads the `A:B` of `--dot-layers`."""

import re
from collections.abc import Sequence

from ..support.errors import UsageError, unknown


def layer_range(text: str, names: Sequence[str]) -> range:
    """The numbers of the layers from A to B, both included. A lone A is that one layer.

    A name may hold colons, so the text is cut at the one colon that leaves a layer on each side.
    """
    if alone := text and _matches(text, names):
        return range(alone[0], alone[-1] + 1)
    cuts = [(text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text)]
    sides = [(_matches(a, names), _matches(b, names)) for a, b in cuts]
    readings = {(first[0], last[-1]) for first, last in sides if first and last}
    if not readings:
        # Where one side is known, the other is the likely mistake.
        wrong = (b if first else a for (a, b), (first, last) in zip(cuts, sides, strict=True)
                 if first or last)  # fmt: skip
        known = {part for name in names for part in name.split(";") if part}
        problem = unknown("layer", next(wrong, text), known)
        raise UsageError(f"--dot-layers: the layers are #0 to #{len(names) - 1}; {problem}")
    if len(readings) > 1:
        raise UsageError(f"--dot-layers: {text!r} can be read in several ways; write #A:#B")
    ((first, last),) = readings
    if first > last:
        raise UsageError(f"--dot-layers: layer #{first} comes after layer #{last}")
    return range(first, last + 1)


def _matches(text: str, names: Sequence[str]) -> list[int]:
    """The layers of that name, else those that it was fused into, else the one of that number."""
    if not text:
        return list(range(len(names)))
    parts, numbered = set(text.split(";")), list(enumerate(names))
    return (
        [n for n, name in numbered if name == text]
        or [n for n, name in numbered if parts <= set(name.split(";"))]
        or [n for n, _ in numbered if text.strip() in (str(n), f"#{n}")]
    )
