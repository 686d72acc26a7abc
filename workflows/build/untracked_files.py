"""Finds a job's earlier outputs where it left no record, as npuc's first release did not."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...support.errors import NpucError
from ...support.files import read_file
from .headers import MARK, file_stem
from .variants import SUFFIXES

_ANY_SUFFIX = "".join(f"(?:{'|'.join(own.values())})?" for own in SUFFIXES.values())
_LOGGED = re.compile(r"^INFO: (\w+) needs an interlayer buffer", re.ASCII | re.MULTILINE)
_HEADERS = ".h", "test_vectors_.h", "layers_.h"


def untracked_files(
    build_file: Path, job: str, log: Path, model: str, others: set[str]
) -> Iterator[str]:
    """The files of each variant of the model, and of each that the job's last log names.

    Only headers with npuc's mark count, as the vendor's compiler uses the same names.
    """
    folder = build_file.parent
    logged = _LOGGED.findall(_text(log))
    neighbours = (x for x in folder.glob("*.y*ml") if x.name != build_file.name)
    if logged and any(job in _text(x) for x in neighbours):
        logged = []  # Jobs of one name share a log, whichever file they are in.
    for header in sorted(folder.glob(f"outputs/{file_stem('*')}.h")):
        name = header.name.removeprefix("nrf_axon_model_").removesuffix("_.h")
        stem = file_stem(name)
        is_a_model = (
            name != model and (folder / f"intermediate/{stem}variants_result_.yml").exists()
        )
        is_variant = re.fullmatch(model + _ANY_SUFFIX, name) and not is_a_model
        if name in others or not (is_variant or name in logged) or not _is_marked(header):
            continue
        headers = (f"outputs/{stem}{ending}" for ending in _HEADERS)
        yield from (x for x in headers if _is_marked(folder / x))
        rest = (
            f"outputs/{stem}test_inference_labels_.csv",
            f"intermediate/{stem}.enf",
            f"intermediate/{stem}accuracy_results_.txt",
        )
        yield from (x for x in rest if (folder / x).is_file())


def _is_marked(header: Path) -> bool:
    return MARK in _text(header)[:1000]


def _text(path: Path) -> str:
    try:
        return read_file(path, own=True).decode(errors="replace") if path.is_file() else ""
    except NpucError:
        return ""
