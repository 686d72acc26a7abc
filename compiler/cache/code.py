"""The digest of the code that would compile a model: npuc's, its libraries', and its plugins'."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ...support import IMPORTED_AT, plugins

_FOLDERS = (
    "analysis compiler dialects frontends isa kernels passes planning plugins simulator support "
    "targets"
)
_LIBRARIES = frozenset(
    {"ai_edge_litert", "flatbuffers", "keras", "numpy", "onnx", "onnxruntime"}
    | {"tensorflow", "tf_keras", "tflite", "xdsl"}
)
_MOST_FILES, _MOST_BYTES = 5000, 64 << 20


class Unkeyable(Exception):
    """No key could tell this compilation from a different one. The message says why."""


class Named(NamedTuple):
    """A file that a plugin names. It may be one that the plugin writes, so it is not in the key."""

    path: str
    digest: str
    changed: int


class _Digest:
    def __init__(self) -> None:
        self.hash, self.size = sha256(), 0
        self.files: set[str] = set()
        self.named: dict[str, Named] = {}
        self.modules = {"npuc", "__main__", *sys.stdlib_module_names}

    def add_text(self, text: str) -> None:
        self.hash.update(ascii(text).encode())

    def add_file(self, path: str, name: str) -> bytes:
        """Its place does not count, so two machines can share entries."""
        self.files.add(path)
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1 - self.size)
            status = os.fstat(file.fileno())
        self.size += len(data)
        if self.size > _MOST_BYTES or len(self.files) > _MOST_FILES:
            raise Unkeyable(f"the plugins' files are too large to compare, at {path}")
        if status.st_ctime_ns > IMPORTED_AT:
            raise Unkeyable(f"{path} has changed since this process started")
        self.add_text(f"{name} {len(data)}")
        self.hash.update(data)
        return data

    def add_plugin_file(self, path: str, name: str) -> None:
        """With the modules that it imports, and the files beside it that it names."""
        if path in self.files:
            return
        data = self.add_file(path, name)
        with suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(ast.parse(data)) if path.endswith(".py") else ():
                match node:
                    case ast.Import(aliases):
                        for alias in aliases:
                            self.add_module(alias.name)
                    case ast.ImportFrom(str(module), _, 0):
                        self.add_module(module)
                    case ast.Constant(str(text)):
                        if os.path.isfile(beside := os.path.join(os.path.dirname(path), text)):
                            self._add_named(os.path.realpath(beside), f"{name}: {text}")
                    case _:
                        pass

    def _add_named(self, path: str, name: str) -> None:
        if path.endswith(".py"):
            self.add_plugin_file(path, name)
        elif path not in self.files and (status := os.stat(path)):
            if status.st_size > _MOST_BYTES:
                raise Unkeyable(f"the plugins' files are too large to compare, at {path}")
            self.named[name] = Named(
                path, sha256(Path(path).read_bytes()).hexdigest(), status.st_ctime_ns
            )

    def add_module(self, name: str, installed_too: bool = False) -> None:
        """Its whole top-level package. The versions of installed ones stand for their code."""
        top = name.partition(".")[0]
        if top in self.modules:
            return
        spec = None
        with suppress(ImportError, ValueError):
            spec = find_spec(top)
        if spec is None:
            return
        for place in spec.submodule_search_locations or filter(None, [spec.origin]):
            if installed_too or not {"site-packages", "dist-packages"} & set(Path(place).parts):
                self.modules.add(top)
                for path in _files(place):
                    self.add_plugin_file(path, f"{top}{path.removeprefix(place)}")


def _files(place: str) -> Iterator[str]:
    if os.path.isfile(place):
        yield place
    for folder, folders, names in os.walk(place):
        folders[:] = sorted(x for x in folders if not x.startswith((".", "__pycache__")))
        paths = (os.path.join(folder, x) for x in sorted(names) if not x.startswith("."))
        yield from filter(os.path.isfile, paths)


def _distributions() -> list[str]:
    """As `name-version`, from their folders' names, which is quicker than reading metadata."""
    found: set[str] = set()
    for folder in sys.path:
        with suppress(OSError):
            names = os.listdir(folder or ".")
            found.update(x.lower() for x in names if x.endswith(".dist-info"))
    return sorted(found)


def _own_files() -> Iterator[tuple[str, str]]:
    root = str(Path(__file__).parents[2])
    for folder in _FOLDERS.split():
        paths = _files(os.path.join(root, folder))
        yield from ((x.removeprefix(root), x) for x in paths if x.endswith((".py", ".json")))


@cache
def own_digest() -> str:
    """Of npuc's compiler alone, to tell whether two processes would give the same programs."""
    contents = (Path(path).read_bytes() for _, path in _own_files())
    return sha256(b"".join(contents)).hexdigest()[:16]


def code_digest() -> tuple[str, dict[str, Named]]:
    if name := plugins.fileless():
        raise Unkeyable(f"the plugin {name!r} was added by this program, not by a loaded file")
    digest, published = _Digest(), plugins.published_by_others()
    try:
        for name, path in _own_files():
            digest.add_file(path, name)
        for entry in published:
            digest.add_text(f"{entry.group} {entry.name} {entry.value}")
            digest.add_module(entry.module, installed_too=True)
        for file in plugins.loaded_files:
            digest.add_plugin_file(str(file), file.name)
    except OSError as error:
        raise Unkeyable(f"{error.filename} is unreadable") from None
    for target in plugins.added("target"):
        digest.add_text(repr(getattr(target, "machine", None)))
    extended = bool(published or plugins.loaded_files)
    versions = [x for x in _distributions() if extended or x.partition("-")[0] in _LIBRARIES]
    digest.add_text(f"{sys.version_info[:2]} {versions}")
    return digest.hash.hexdigest(), digest.named
