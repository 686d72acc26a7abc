"""What TFLite Micro's kernel, Arm's driver and the chip require of a container."""

from collections.abc import Sequence

import numpy as np

from ....isa.disassembler import describe_view
from ....kernels.base import require
from ....simulator import Fault
from ....support.errors import NpucError, error_context
from ..chip import ALIGNMENT, TABLE_BYTES
from ..machine import TABLES
from ..stream.checks import check_stream
from ..stream.decoding import Work
from .arena import COMPILED_TWICE, OFFLINE_PLAN
from .file import OPTIONS, Container, Section

_WRITTEN = "OFM_REGION", "DMA0_DST_REGION"
_FAST_SCRATCH = 2
"""The region that Vela uses only if it plans for two writable memories."""


def check_container(container: Container) -> None:
    chip = container.chip
    for position, (_, stream) in container.streams.items():
        with error_context((section := container.sections[position]).title):
            options = bytes((operator := container.main.operators[position]).custom_options)
            require(options == OPTIONS, f"its custom options are not {OPTIONS.hex(' ')}")
            _check_scratch(container, section, stream)
            _check_bases(container, section)
            check_stream(chip, stream, list(map(container.view, operator.outputs)))
            _check_tables(stream)


def _check_scratch(container: Container, section: Section, stream: Sequence[Work]) -> None:
    """Two mistakes that would otherwise show only as a conflict between addresses."""
    scratch = section.tensors[1:3]
    if container.description and any(container.arena.plan[0][number] for number in scratch):
        raise NpucError(f"its {OFFLINE_PLAN} does not fit its tensors; {COMPILED_TWICE}")
    written = {work.registers.get(name) for work in stream for name in _WRITTEN}
    if len(set(scratch)) > 1 and _FAST_SCRATCH in written:
        raise NpucError(
            "it writes to a second arena, as in Vela's Dedicated_Sram, which an Ethos-U55 cannot "
            "have; run Vela with --memory-mode Shared_Sram or Sram_Only"
        )


def _check_bases(container: Container, section: Section) -> None:
    """The driver refuses an unaligned one. Constants are read in place, from an aligned file."""
    bases = {"the payload": _address(section.payload) - _address(container.data)}
    for number, region in enumerate(section.regions):
        data = container.main.tensors[section.tensors[number]].data
        offset = _address(data) - _address(container.data) if data else region.address
        bases[f"region {number}"] = offset
    for name, offset in bases.items():
        if offset % ALIGNMENT:
            problem = f"{name} starts at byte {offset:,}; the driver needs a multiple of"
            raise Fault("misaligned", f"{problem} {ALIGNMENT}")


def _address(data: bytes | memoryview) -> int:
    return np.frombuffer(data, np.uint8).ctypes.data


def _check_tables(stream: Sequence[Work]) -> None:
    """Between sections the NPU may run another model, or lose its power."""
    loaded = np.zeros(TABLE_BYTES, bool)
    for work in stream:
        for view in work.inputs:
            if view.memory == TABLES and not loaded[view.start : view.end].all():
                problem = f"reads {describe_view(view)}, which this section has not loaded"
                raise Fault("unwritten read", f"{work.title} {problem}")
        for view in work.outputs:
            if view.memory == TABLES:
                loaded[view.start : view.end] = True
