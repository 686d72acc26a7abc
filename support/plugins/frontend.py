"""The declaration of a reader for one format of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


class ModelFile(NamedTuple):
    """What a frontend is given."""

    data: bytes
    path: str
    """Empty if the model came as bytes."""
    shapes: Mapping[str, tuple[int, ...]]
    """From `--input-shape`, by input name."""
    signature: str | None
    """From `--signature`."""


@dataclass(frozen=True, kw_only=True)
class Frontend:
    """A reader of one format of models."""

    recognises: Callable[[ModelFile], bool]
    """Whether the file is of this format, by a quick look at its content."""
    read: Callable[[ModelFile], "ModuleOp"]
    """Builds the module, usually with a `GraphBuilder`. It raises `NpucError` for a bad file."""
    takes_shapes: bool = False
    """Whether `read` honours `shapes`. If not, `--input-shape` is an error."""
    takes_signature: bool = False
