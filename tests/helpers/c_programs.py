"""Compiles and runs C programs on npuc's runtime, under ASan and UBSan."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from npuc.isa.enf import read_enf
from npuc.runtime import sync
from npuc.runtime.c import SOURCES, refusal

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off", f"-I{SOURCES}/include"]
SANITIZED = [*STRICT, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
EXECUTOR = sorted(SOURCES.glob("executor/*.c"))
HOST = sorted(SOURCES.glob("sdk/host_*.c"))
INCOMPATIBLE = 13


def call(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    line = [program, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, timeout=300, **options)


def succeed(*line, **options):
    result = call(*line, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")[-3000:]
    return result


@cache
def objects():
    """A folder with the executor and the SDK, compiled."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    for part in ("executor", "sdk"):
        (folder / part).mkdir()
        succeed("gcc", *SANITIZED, "-c", *SOURCES.glob(f"{part}/*.c"), cwd=folder / part)
    return folder


def sdk_program(source, program):
    succeed("gcc", *SANITIZED, source, *objects().glob("*/*.o"), "-pthread", "-o", program)
    return program


@cache
def nux_run():
    return sdk_program(SOURCES / "test/nux_run.c", objects() / "nux_run")


def run_embedded(source, workspace, interlayer, *flags):
    """What a program that includes the workspace's headers prints."""
    parts = source, SOURCES / "embedded/npuc_axon.c", *objects().glob("executor/*.o")
    flags += f"-I{workspace}/outputs", f"-DNRF_AXON_INTERLAYER_BUFFER_SIZE={interlayer}"
    succeed("gcc", *SANITIZED, "-O0", *flags, *parts, "-o", workspace / "program")
    return succeed(workspace / "program").stdout


def run_in_c(model, samples, *flags, **options):
    """`model` is the bytes of an ENF or a model, and `samples` a list of input lists."""
    data = b"".join(np.ascontiguousarray(x).tobytes() for inputs in samples for x in inputs)
    with tempfile.NamedTemporaryFile() as file:
        file.write(model)
        file.flush()
        return call(nux_run(), file.name, *flags, input=data, **options)


def kernels(name):
    """A context in which the simulator and the C SDK use those."""
    return mock.patch.dict(os.environ, NPUC_KERNELS=name)


def assert_c_gives(enf, samples, outputs, *flags):
    """Or that it refuses what Python says it would, for a reason other than a sanitizer's.

    It runs with the fastest kernels, and with those that a microcontroller has.
    """
    if refusal(read_enf(enf)):
        result = run_in_c(enf, samples, *flags)
        assert result.returncode == INCOMPATIBLE, result.stderr.decode(errors="replace")
        return
    expected = b"".join(np.ascontiguousarray(y).tobytes() for run in outputs for y in run)
    for name in ("", "c99"):
        with kernels(name):
            result = run_in_c(enf, samples, *flags)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        if all(x.size for inputs in samples for x in inputs):
            np.testing.assert_array_equal(
                *(np.frombuffer(x, "u1") for x in (result.stdout, expected))
            )


def assert_c_equals_simulator(enf, samples, *flags):
    with sync.create_runner(enf) as runner:
        assert_c_gives(enf, samples, [runner.run(inputs) for inputs in samples], *flags)
