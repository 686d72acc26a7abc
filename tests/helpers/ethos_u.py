"""Compiles for the Ethos-U, and judges the file by npuc's checks, LiteRT and Vela's rules."""

import re
from importlib import import_module
from itertools import islice, pairwise, product

import numpy as np
import pytest

from npuc.isa.strides import pitch
from npuc.runtime.loading import load_simulation
from npuc.simulator import overlap
from npuc.support.errors import OutOfWorkingMemory
from npuc.targets.ethos_u.operations import Operation, Windowed

from .paths import ROOT, on_path
from .reference import assert_same, build, invoke, litert, random_inputs

SMALL, LARGE = "ethos-u55-128", "ethos-u55-256"


with on_path(ROOT / "benchmarks/ethos_u"):
    cycles_by_vela = import_module("against_vela").cycles_by_vela
    """It exits if Vela's `try_block_config` refuses a block."""


def assert_sound(model, target=SMALL, **options):
    """Compiles it, and returns the simulation. Loading runs the format's and the hazard check."""
    simulation = load_simulation(build(model, target, **options))
    memories, interpreter, rng = simulation.memories(), litert(model), np.random.default_rng(0)
    for _ in range(2):
        inputs = random_inputs(simulation.program.inputs, rng)
        assert_same(memories.infer(inputs), invoke(interpreter, inputs))
    assert_within_velas_rules(simulation)
    return simulation


def least_bytes(model, target=SMALL, **options):
    """The size that the error for an impossible limit quotes."""
    with pytest.raises(OutOfWorkingMemory) as error:
        build(model, target, memory_limit=1, **options)
    return int(re.search(r"needs ([\d,]+)", str(error.value))[1].replace(",", ""))


def operations(simulation):
    """The steps of the chip's operations, in order."""
    return [step for step, _, _ in simulation.run.spans if isinstance(step.kernel, Operation)]


def assert_within_velas_rules(simulation):
    cycles_by_vela(simulation, int(simulation.program.target[-3:]))
    for previous, step in pairwise(operations(simulation)):
        assert step.kernel.blockdep <= velas_blockdep(previous, step)


def velas_blockdep(previous, step):
    """By the rule of Vela's `CalcBlockDep`, with the bytes that an operation addresses for its
    feature map's. Vela cuts the input into tiles, each the size of a block's receptive field."""
    (written,), kernel, most = previous.instruction.outputs, step.kernel, 3
    maps = step.instruction.inputs[: 1 + getattr(kernel, "has_ifm2", False)]
    for ifm in maps:
        if ifm.memory != written.memory or ifm.end <= written.start or written.end <= ifm.start:
            continue
        reshaped = _steps(ifm, written) != _steps(written, ifm)
        if (reshaped and overlap(ifm, written)) or ifm.bytes < maps[0].bytes:
            return 0
        tile = list(kernel.block)
        for axis in (0, 1) if isinstance(kernel, Windowed) else ():
            tile[axis] = (tile[axis] - 1) * kernel.stride[axis] + kernel.window.reach(axis)
        tile[2] = kernel.job_depth(ifm.spec) or tile[2]
        first, last = _three_tiles(ifm, tile, 1), _three_tiles(written, previous.kernel.block, -1)
        pairs = product(enumerate(first), enumerate(last))
        clashes = [job + back for (job, a), (back, b) in pairs if overlap(a, b)]
        most = min(most, len(first), len(last), *clashes)
    return most


def _steps(view, other):
    """Its strides, on the axes where both have any."""
    sizes = map(min, view.shape, other.shape)
    return [pitch(stride) for stride, size in zip(view.strides, sizes, strict=True) if size > 1]


def _three_tiles(view, tile, direction):
    axes = (
        [range(size)[start : start + step] for start in range(0, size, step)][::direction]
        for size, step in zip(view.shape, (1, *tile), strict=True)
    )
    return [view.window(box) for box in islice(product(*axes), 3)]
