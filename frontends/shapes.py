"""Fixing the open dimensions of a model's inputs."""

from collections.abc import Mapping, Sequence

from ..kernels import Shape
from ..support.errors import NpucError, OpenShape, unknown
from ..support.text import dimensions

InputShapes = Mapping[str, Shape]
Declared = Sequence[int | str] | None
"""Each size, or the name of an open dimension ("" if it has none). None if the rank is open too."""


def fix_shapes(declared: Mapping[str, Declared], given: InputShapes) -> dict[str, Shape]:
    """An open first dimension is the batch, and is 1. A named one has one size in all inputs."""
    named: dict[str, int] = {}
    for name, shape in given.items():
        if name not in declared:
            raise NpucError(f"--input-shape: {unknown('input', name, declared)}")
        sizes = shape if declared[name] is None else declared[name] or ()
        pairs = list(zip(sizes, shape, strict=False))
        if len(sizes) != len(shape) or any(isinstance(a, int) and a != b for a, b in pairs):
            raise NpucError(
                f"input {name!r} is {_pattern(sizes)}, so cannot be {dimensions(shape)}"
            )
        named |= {a: b for a, b in pairs if isinstance(a, str) and a.isidentifier()}
    for sizes in declared.values():
        if sizes and isinstance(sizes[0], str) and sizes[0].isidentifier():
            named.setdefault(sizes[0], 1)
    return {
        name: given[name] if name in given else _default(name, sizes, named)
        for name, sizes in declared.items()
    }


def _default(name: str, sizes: Declared, named: Mapping[str, int]) -> Shape:
    if sizes is None:
        raise NpucError(f"input {name!r} has no shape; give it with --input-shape {name}=AxBx...")
    known = [n if isinstance(n, int) else named.get(n, n if i else 1) for i, n in enumerate(sizes)]
    if opened := [f"{i} ({n})" if n else str(i) for i, n in enumerate(known) if isinstance(n, str)]:
        error = OpenShape(
            f"input {name!r} is open in dimension {' and '.join(opened)}; "
            f"give its shape with --input-shape {name}={_pattern(known)}, "
            "or with the option input_shape"
        )
        error.port, error.sizes = name, [n if isinstance(n, int) else None for n in known]
        raise error
    return tuple(map(int, known))


def _pattern(sizes: Sequence[int | str]) -> str:
    return "x".join(str(n) if isinstance(n, int) else "?" for n in sizes) or "a scalar"
