"""The quantised copy of a float model that `--quantize-with` keeps in the work folder."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from ...compiler.options import Options
from ...compiler.scan import survey
from ...support.errors import NpucError
from ...support.files import make_folder, read_file, write_atomically
from .ledger import LEDGER, MODEL, Ledger


def store_quantised(path: Path, model: bytes, fixed: Mapping[str, Any]) -> None:
    """Store the copy. If a newer npuc quantises differently, the run continues with its copy."""
    make_folder(path.parent)
    if path.exists() and (stored := read_file(path, own=True)) != model:
        ledger = Ledger.load(path.parent) if (path.parent / LEDGER).exists() else None
        if not ledger or not ledger.is_stale or _outline(stored, fixed) != _outline(model, fixed):
            raise NpucError(
                f"{path} is of another run; give another --work-dir, or remove that one"
            )
        write_atomically(path.with_stem(f"{path.stem}_earlier"), stored)
        ledger.fingerprint[MODEL] = sha256(model).hexdigest()
        ledger.save(path.parent)
    write_atomically(path, model)


def _outline(model: bytes, fixed: Mapping[str, Any]) -> tuple[object, ...]:
    """The facts about a model that quantising does not change."""
    scan = survey(model, Options.checked(fixed), compiles=False)
    return scan.macs, [(port.name, port.shape) for port in (*scan.inputs, *scan.outputs)]
