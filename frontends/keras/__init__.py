"""Keras files and SavedModels, which TensorFlow's converter turns into float TFLite.

It runs in a process of its own, so that its chatter, memory and crashes stay there.
"""

import importlib.util
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ...support.errors import MissingPackage, NpucError
from ...support.files import SAVED_MODEL
from ...support.files.overwrites import note_read
from ...support.parsing.booleans import environment_flag

_HDF5 = b"\x89HDF\r\n\x1a\n"


def keras_kind(data: bytes, path: str) -> str:
    """`h5`, `keras`, `saved_model`, or nothing."""
    if data.startswith(_HDF5):
        return "h5"
    if path and (os.path.isdir(path) or Path(path).name == SAVED_MODEL):
        return "saved_model"
    return "keras" if data.startswith(b"PK") and _is_keras_archive(data) else ""


def _is_keras_archive(data: bytes) -> bool:
    import zipfile  # Every model is asked for its kind, and few are archives.

    stream = io.BytesIO(data)
    try:
        return zipfile.is_zipfile(stream) and "config.json" in zipfile.ZipFile(stream).namelist()
    except zipfile.BadZipFile:
        return False


def convert_keras(kind: str, data: bytes, path: str, signature: str | None = None) -> bytes:
    if importlib.util.find_spec("tensorflow") is None:
        raise MissingPackage(
            "reading a Keras file or a SavedModel needs TensorFlow: "
            "install npuc with its `keras` extra, or `pip install tensorflow tf-keras`"
        )
    with tempfile.TemporaryDirectory(prefix="npuc-keras-") as folder:
        source, result = Path(folder, f"model.{kind}"), Path(folder, "result")
        if kind == "saved_model":
            source = Path(path) if os.path.isdir(path) else Path(path).parent
            for part in ("*.pb", "variables/*", "assets/*"):
                for file in source.glob(part):
                    note_read(file)
        else:
            source.write_bytes(data)  # Keras goes by the extension.
        child = [sys.executable, "-P", "-m", f"{__package__}.converter"]
        chosen = [] if signature is None else [signature]
        trust = {"NPUC_TRUST_KERAS": str(int(environment_flag("NPUC_TRUST_KERAS", default=False)))}
        ended = subprocess.run(
            [*child, kind, source.absolute(), result, *chosen],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | trust | {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"},
        )
        answer = result.read_bytes() if result.exists() else b""
    if ended.returncode == 0 and answer:
        return answer
    said = answer or ended.stderr.strip().rpartition(b"\n")[2] or b"it crashed"
    cause = " ".join(said.decode(errors="replace").replace(f"{folder}/", "").split())
    if ended.returncode == 2 and answer:
        raise NpucError(cause[:400])
    if "TensorList" in cause:
        cause = "a loop has lists of open shape; npuc unrolls it from a .keras file of fixed length"
    raise NpucError(f"TensorFlow cannot convert it: {cause[:400]}")
