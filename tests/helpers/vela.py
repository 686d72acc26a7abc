"""Compiles TFLite files with Arm's Vela, in a child process, as it aborts on some."""

import os
import tempfile
import warnings
from functools import cache
from pathlib import Path

from ethosu.vela import vela as _vela

SYSTEM = "Ethos_U55_High_End_Embedded"


@cache
def vela(model, *flags, macs=128, optimise="Performance", mode="Shared_Sram", system=SYSTEM):
    """The compiled file's bytes, or None if Vela fails. `model` is bytes or a path."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.tflite")
        source.write_bytes(model if isinstance(model, bytes) else Path(model).read_bytes())
        options = {
            "accelerator-config": f"ethos-u55-{macs}",
            "config": "Arm/vela.ini",
            "system-config": system,
            "memory-mode": mode,
            "optimise": optimise,
            "output-dir": folder,
        }
        with warnings.catch_warnings(action="ignore"):  # The child touches no other thread's locks.
            if not (child := os.fork()):
                try:
                    for stream in (1, 2):
                        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                    _vela.main([str(source), *flags, *(f"--{k}={v}" for k, v in options.items())])
                finally:
                    os._exit(0)
        os.waitpid(child, 0)
        result = Path(folder, "model_vela.tflite")
        return result.read_bytes() if result.exists() else None
