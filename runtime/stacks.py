"""The results of many runs as one NumPy file. They wait on the disk, and not in memory."""

import os
import shutil
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ..isa.program import Port
from ..kernels import Array, Spec, spec_of
from ..support.errors import NpucError
from ..support.files import write_atomically, writing
from ..support.text import dimensions
from .arrays import member_keys, save_members


class _Stack:
    def __init__(self, name: str, spool: IO[bytes]) -> None:
        self._name, self._spool, self._length = name, spool, 0
        self._spec: Spec | None = None

    def append(self, array: Array) -> None:
        self._spec = self._spec or spec_of(array)
        if array.shape != self._spec.shape:
            raise NpucError(
                f"output {self._name!r} is {dimensions(array.shape)} here and was "
                f"{dimensions(self._spec.shape)} before, so it cannot be stacked; "
                "run each sample by itself"
            )
        self._spool.write(array.tobytes())
        self._length += 1

    def save(self, file: IO[bytes]) -> None:
        assert self._spec is not None
        shape, dtype = (self._length, *self._spec.shape), np.dtype(self._spec.dtype)
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)


@contextmanager
def stacked_outputs(
    path: Path | None, ports: Sequence[Port]
) -> Generator[Callable[[Sequence[Array]], None]]:
    """Gives a function that takes each run's results. The file is written if all goes well."""
    if path is None:
        yield lambda _: None
        return
    keys = member_keys(path, ports)

    def keep(arrays: Sequence[Array]) -> None:
        with writing(path):
            for stack, array in zip(stacks, arrays, strict=True):
                stack.append(array)

    with ExitStack() as files:
        with writing(path):
            # The folder for temporary files may itself lie in memory.
            folder = path.parent if os.access(path.parent, os.W_OK) else None
            whole, *spools = (
                files.enter_context(TemporaryFile(dir=folder)) for _ in (path, *ports)
            )
        stacks = [_Stack(port.name, spool) for port, spool in zip(ports, spools, strict=True)]
        yield keep
        with writing(path):
            save_members(whole, keys, [stack.save for stack in stacks])
            whole.seek(0)
        write_atomically(path, whole)
