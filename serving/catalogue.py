"""The models that a server may load. A client's name is only ever looked up here, never opened."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..support.errors import NpucError, NpucWarning
from .errors import Forbidden
from .settings import ModelSettings, path_segment, read_models

_MODELS = (".tflite", ".onnx", ".enf")
Key = tuple[str, str]
"""A model's name and version."""


class Catalogue:
    def __init__(
        self,
        given: Sequence[ModelSettings],
        root: Path | None,
        options: dict[str, Any],
    ) -> None:
        """`options` are for the models that do not set their own."""
        if root is not None and not root.is_dir():
            raise NpucError(f"{root}: the model repository is not a folder")
        self.given, self._root, self._options = list(given), root, options
        self._told: set[str] = set()

    def read(self) -> dict[Key, ModelSettings]:
        """The repository is read afresh each time. What the command line names comes first."""
        found = {(model.name, model.version): model for model in self.given}
        for model in self._scan(self._root) if self._root else ():
            first = found.setdefault((model.name, model.version), replace(model, confined=True))
            if first.path != model.path:
                self._tell(f"{model.path} is left out, as {first.path} is {model.name} too")
        return {
            key: replace(
                model,
                compiler_config=self._options | model.compiler_config,
            )
            for key, model in found.items()
        }

    def require_inside(self, model: ModelSettings) -> None:
        if model.confined and not all(map(self._is_inside, model.files)):
            raise Forbidden("it names a file outside the model repository")

    def _is_inside(self, path: Path) -> bool:
        assert self._root
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._root))

    def _scan(self, root: Path) -> Iterator[ModelSettings]:
        """YAML files, then the model files that those do not name, bare or in Triton's layout."""
        listed: list[ModelSettings] = []
        for file in _matching(root, "*", (".yaml", ".yml")):
            try:
                if not self._is_inside(file):
                    raise NpucError(f"{file} leads outside the model repository")
                listed += read_models(file, or_here=False)
            except NpucError as error:
                self._tell(str(error))
        yield from listed
        named = {os.path.realpath(model.path) for model in listed}
        for file in (*_matching(root, "*", _MODELS), *_matching(root, "*/*/model.*", _MODELS)):
            *folders, _ = file.relative_to(root).parts
            try:
                name, *version = map(path_segment, folders or [file.stem])
            except NpucError as error:
                self._tell(str(error))
                continue
            if os.path.realpath(file) not in named:
                yield ModelSettings(name, file, *version[:1])  # pyright: ignore[reportArgumentType]

    def _tell(self, problem: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            warnings.warn(problem, NpucWarning, stacklevel=1)


def _matching(root: Path, pattern: str, suffixes: Sequence[str]) -> list[Path]:
    files = (x for x in root.glob(pattern) if x.suffix.lower() in suffixes and x.is_file())
    return sorted(x for x in files if not any(p[0] == "." for p in x.relative_to(root).parts))
