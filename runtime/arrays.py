"""NumPy files of inputs and outputs. Nothing is ever unpickled."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from ..isa.program import Port
from ..kernels import Array
from ..support.errors import NpucError
from ..support.files import read_file, write_atomically


def read_array(path: Path) -> Array:
    data = read_file(path)
    if not data:
        raise NpucError(f"{path}: the file is empty")
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        raise NpucError(f"{path}: it is not a .npy file; write one with numpy.save")
    npy, stream = np.lib.format, io.BytesIO(data)
    try:
        is_short = npy.read_magic(stream) == (1, 0)
        header = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(stream)
        if not header[2].hasobject:
            return np.load(io.BytesIO(data), allow_pickle=False)
    except Exception:  # NumPy's header parser raises many kinds.
        raise NpucError(f"{path}: the .npy file is truncated or corrupt") from None
    raise NpucError(f"{path}: the .npy file holds Python objects")


def write_arrays(path: Path, ports: Sequence[Port], arrays: Sequence[Array]) -> None:
    """Write an .npz file by output name, or a single output as .npy if the path ends so."""
    keys, content = member_keys(path, ports), io.BytesIO()
    save_members(content, keys, [partial(np.save, arr=array) for array in arrays])
    write_atomically(path, content.getvalue())


def save_members(
    file: IO[bytes], keys: Sequence[str] | None, savers: Sequence[Callable[[IO[bytes]], None]]
) -> None:
    """Each saver writes one output as .npy."""
    if keys is None:
        savers[0](file)
        return
    with zipfile.ZipFile(file, "w") as archive:
        for key, save in zip(keys, savers, strict=True):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                save(member)


def member_keys(path: Path, ports: Sequence[Port]) -> list[str] | None:
    """The outputs' names, unless one would lead out of the folder when unzipped. None for .npy."""
    if path.suffix.lower() == ".npy":
        if len(ports) != 1:
            raise NpucError(f"{path}: the model has {len(ports)} outputs, which need an .npz file")
        return None
    names = [port.name for port in ports]
    unsafe = re.compile(r"^$|^/|^\w:|\\|\0|(^|/)\.\.(/|$)")
    if not any(map(unsafe.search, names)):
        return names
    return [f"output_{number}" for number in range(len(ports))]
