"""The memory analysis of the user's own compilation, for `--spill-workdir`."""

import json
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ...reports.findings import Scan
from ...support.errors import NpucError, NpucWarning
from ...support.files import read_file
from ...support.text import short_name
from .trial import Placement

_ADVICE = "compile with keep_outputs, or with --analyze-memory FILE.json"


@dataclass(frozen=True)
class MemoryAnalysis:
    path: Path
    target: str
    placement: Placement
    model_sha256: str | None
    """None in the files of npuc's first release."""
    signature: str | None
    layers: frozenset[str]

    def require_same_model(
        self, digests: Collection[str], signature: str | None, scan: Scan
    ) -> None:
        """`digests` are of the model's file, and of the form in which the tuner compiles it."""
        problem = f"{self.path}: it is the analysis of another model"
        if self.model_sha256 is not None:
            if self.model_sha256 not in digests:
                raise NpucError(f"{problem}; for this one, {_ADVICE}")
            if self.signature != signature:
                raise NpucError(f"{self.path}: it was compiled with another --signature")
            return
        named = (*scan.inputs, *scan.outputs, *scan.layers)
        known = {"", *(name for item in named for name in item.name.split(";"))}
        if foreign := self.layers - known:
            layer = short_name(min(foreign), 60)
            raise NpucError(f"{problem}, which has a layer {layer}; for this one, {_ADVICE}")
        warning = f"{self.path} does not record its model, so only its layers' names were checked"
        warnings.warn(warning, NpucWarning, stacklevel=2)


def read_memory_analysis(folder: Path, target: str) -> MemoryAnalysis:
    """Find the one analysis in a compilation's folder, or in an output folder inside it."""
    if not folder.is_dir():
        raise NpucError(f"{folder}: it is not a folder")
    found: list[MemoryAnalysis] = []
    for pattern in ("*.json", "*.outputs/memory.json", "iteration_0/*.outputs/memory.json"):
        for path in sorted(folder.glob(pattern)) if not found else ():
            try:
                found.append(_read(path))
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                continue
    if len(found) > 1:
        both = f"{found[0].path} and {found[1].path}"
        raise NpucError(f"both {both} are memory analyses; keep one there")
    if not found:
        raise NpucError(f"{folder}: it holds no memory analysis; {_ADVICE}")
    if found[0].target != target:
        raise NpucError(f"{found[0].path}: it is for {found[0].target}, not {target}")
    return found[0]


def _read(path: Path) -> MemoryAnalysis:
    analysis = json.loads(read_file(path, own=True))
    buffers = (x for memory in analysis["memories"].values() for x in memory["buffers"])
    # A constant may bear a name of its own, which is no layer's.
    written = (x for x in buffers if x["kind"] not in ("constant", "state", "weights"))
    layers = frozenset(name for buffer in written for name in buffer["layer"].split(";"))
    source = analysis.get("model_sha256"), analysis.get("signature")
    return MemoryAnalysis(path, analysis["target"], Placement.of(analysis), *source, layers)
