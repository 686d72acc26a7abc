"""The digest of the code that would compile a model.

It covers npuc's source and its libraries' versions. A plugin may import or read anything, so a
compilation that uses one is not cached at all.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from ...support import IMPORTED_AT, plugins

_ROOT = Path(__file__).parents[2]
_LIBRARIES = frozenset(
    {"ai_edge_litert", "flatbuffers", "keras", "networkx", "numpy", "onnx", "onnxruntime"}
    | {"tensorflow", "tf_keras", "tflite", "xdsl"}
)


class Uncacheable(Exception):
    """No key could tell this compilation from a different one. The message says why."""


@cache
def _source_files() -> list[str]:
    """Of every package of npuc. In a checkout, the other folders have no `__init__.py`."""
    return sorted(
        os.path.join(folder, name)
        for marker in _ROOT.glob("*/__init__.py")
        for folder, _, names in os.walk(marker.parent)
        for name in names
        if name.endswith((".py", ".json")) and not name.startswith(".")
    )


@cache
def own_digest() -> str:
    """Of npuc's source. Its place does not count, so that two machines can share results."""
    digest = sha256()
    for path in _source_files():
        with open(path, "rb", buffering=0) as file:
            digest.update(sha256(file.read()).digest())
    return digest.hexdigest()[:16]


def _library_versions() -> list[str]:
    """As `name-version`, from their folders' names, which is quicker than reading metadata."""
    found: set[str] = set()
    for folder in sys.path:
        with suppress(OSError):
            found.update(x.lower() for x in os.listdir(folder or ".") if x.endswith(".dist-info"))
    return sorted(x for x in found if x.partition("-")[0] in _LIBRARIES)


def _sources_of(package: str) -> list[Path]:
    """Found without importing it."""
    if not (spec := find_spec(package)):
        return []
    if folders := spec.submodule_search_locations:
        return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    return [Path(spec.origin)] if spec.origin else []


def installation_digest() -> str:
    """Of npuc, its libraries' versions and the installed plugins' sources, for runs that resume."""
    packages = sorted({entry.module.partition(".")[0] for entry in plugins.published_by_others()})
    files = (file for package in packages for file in _sources_of(package) if file.is_file())
    parts = own_digest(), _library_versions(), [sha256(x.read_bytes()).digest() for x in files]
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def code_digest() -> str:
    if plugin := plugins.third_party():
        raise Uncacheable(f"the plugin {plugin} is in use")
    try:
        source = own_digest()
        edited = next((x for x in _source_files() if os.stat(x).st_ctime_ns > IMPORTED_AT), None)
    except OSError as error:
        raise Uncacheable(f"{error.filename} is unreadable") from None
    if edited:
        raise Uncacheable(f"{edited} has changed since this process started")
    # Installing a plugin can change a result, as when it brings an operator that was foreign.
    installed = [f"{entry.group} {entry.name}" for entry in plugins.published_by_others()]
    parts = source, sys.version_info[:2], _library_versions(), installed
    return sha256(ascii(parts).encode()).hexdigest()
