"""Finds the models that a server may load. A client's name is only a key, never a path."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..compiler.options import with_config
from ..isa.formats import all_formats
from ..support.errors import NpucError, NpucWarning
from ..support.parsing.documents import MAX_DOCUMENT_BYTES
from ..support.text import shorten
from .errors import Forbidden
from .settings import DEFAULT_VERSION, ModelSettings, path_segment, read_models
from .triton_config import read_triton_config

_TRITON_CONFIG = "config.pbtxt"
_settings = ModelSettings.model_construct
Key = tuple[str, str]
"""A model's name and version."""


class ModelFinder:
    def __init__(
        self, given: Sequence[ModelSettings], root: Path | None, options: dict[str, Any]
    ) -> None:
        """`options` are for the models that do not set their own."""
        if root is not None and not root.is_dir():
            raise NpucError(f"{root}: the model repository is not a folder")
        self.given, self._root, self._options = list(given), root, options
        self._warned: set[str] = set()

    def read(self) -> dict[Key, ModelSettings]:
        """The repository is read afresh each time. What the command line names comes first."""
        found = {(model.name, model.version): model for model in self.given}
        for model in self._scan(self._root) if self._root else ():
            confined = model.model_copy(update={"confined": True})
            first = found.setdefault((model.name, model.version), confined)
            if first.path != model.path:
                self._warn_once(f"{model.path} is left out, as {first.path} is {model.name} too")
        if not found:
            files = ", NAME".join(_suffixes())
            layouts = f"NAME{files}, NAME/VERSION/model.* or a YAML list of models"
            self._warn_once(f"{self._root} holds no model; it may hold {layouts}")
        return found

    def loadable(self, model: ModelSettings) -> ModelSettings:
        """The model with all its options: its own, then its `config` file's, then the server's."""
        if model.error:
            raise NpucError(model.error)
        if model.confined and not all(map(self._is_inside, model.files)):
            raise Forbidden("it names a file outside the model repository")
        options = self._options | with_config(model.compiler_config)
        return model.model_copy(update={"compiler_config": options})

    def _is_inside(self, path: Path) -> bool:
        assert self._root
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._root))

    def _scan(self, root: Path) -> Iterator[ModelSettings]:
        """YAML files, then the model files that those do not name, bare or in Triton's layout."""
        listed, unread = list[ModelSettings](), ""
        for file in _matching(root, "*", (".yaml", ".yml")):
            if not self._is_inside(file):
                self._warn_once(f"{file} leads outside the model repository")
                continue
            try:
                listed += read_models(file, try_working_folder=False)
            except NpucError as error:
                if "model_config" in (text := _rough_text(file)):
                    listed.append(_settings(name=file.name, path=file, error=str(error)))
                    unread += f"\n{text}"
                else:
                    self._warn_once(str(error))
        yield from listed
        named = {os.path.realpath(model.path) for model in listed}
        suffixes, configured = _suffixes(), defaultdict[str, list[ModelSettings]](list)
        for file in (*_matching(root, "*", suffixes), *_matching(root, "*/*/model.*", suffixes)):
            *folders, _ = file.relative_to(root).parts
            try:
                name, version = map(path_segment, folders or [file.stem, DEFAULT_VERSION])
            except NpucError as error:
                self._warn_once(str(error))
                continue
            # Without the settings that its list holds, a model might answer differently.
            word = rf"(?<![\w.-]){re.escape(file.relative_to(root).as_posix())}(?![\w.-])"
            if os.path.realpath(file) in named or re.search(word, unread):
                continue
            model = _settings(name=name, path=file, version=version)
            if folders and os.path.lexists(root / name / _TRITON_CONFIG):
                configured[name].append(model)
            else:
                yield model
        for name, versions in configured.items():
            yield from self._with_triton_config(root / name / _TRITON_CONFIG, versions)
        for file in _matching(root, f"*/{_TRITON_CONFIG}", (".pbtxt",)):
            if file.parent.name not in configured:
                reason = "it applies only to VERSION/model.* files that no YAML list names"
                self._warn_once(f"{file} has no effect, as {reason}")

    def _with_triton_config(self, file: Path, models: list[ModelSettings]) -> list[ModelSettings]:
        """`models` are the versions of the model whose folder holds `file`."""
        try:
            if not (self._is_inside(file) and file.is_file()):
                raise NpucError(f"{file}: it is not a file in the model repository")
            config = read_triton_config(file, {model.version for model in models})
        except NpucError as error:
            return [model.model_copy(update={"error": str(error)}) for model in models]
        if config.ignored:
            fields = shorten(", ".join(config.ignored), 400)
            self._warn_once(f"{file}: these fields have no effect: {fields}")
        own = {"batch_size": config.batch_size, "max_batch_delay_ms": config.max_batch_delay_ms}
        return [x.model_copy(update=own) for x in models if x.version in config.versions]

    def _warn_once(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warnings.warn(problem, NpucWarning, stacklevel=1)


def _rough_text(file: Path) -> str:
    """A file that does not parse, as text that is good enough to search for names."""
    with suppress(OSError), open(file, "rb") as stream:
        data = stream.read(4 * MAX_DOCUMENT_BYTES).replace(b"\0", b"").replace(b"\\", b"/")
        return data.decode(errors="replace")
    return ""


def _suffixes() -> tuple[str, ...]:
    """Of the models and the compiled programs that a repository may hold."""
    return tuple(dict.fromkeys([".tflite", ".onnx", *(form.suffix for form in all_formats())]))


def _matching(root: Path, pattern: str, suffixes: Sequence[str]) -> list[Path]:
    files = (x for x in root.glob(pattern) if x.suffix.lower() in suffixes and x.is_file())
    return sorted(x for x in files if not any(p[0] == "." for p in x.relative_to(root).parts))
