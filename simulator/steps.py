"""From a program's commands to the checked, priced steps in each engine's queue."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..isa.disassembler import describe_view
from ..isa.encoding import Encoder
from ..isa.instructions import Instruction, Repeat, Wait, unrolled_length
from ..isa.program import Piece, Program
from ..isa.views import View
from ..kernels import Kernel
from ..support.errors import blame, unknown
from ..support.limits import MAX_INSTRUCTIONS
from .costs import Cost, price
from .faults import Fault
from .limits import admit


class Step(NamedTuple):
    """One execution of an instruction."""

    instruction: Instruction
    position: int
    """In its engine's queue."""
    waits: tuple[tuple[str, int], ...]
    """It starts only once each of these engines has finished that many steps."""
    kernel: Kernel
    cost: Cost

    @property
    def engine(self) -> str:
        return self.instruction.engine


def check_bounds(program: Program, view: View) -> None:
    size = next((f.size for f in program.footprints if f.memory == view.memory), None)
    if size is None or view.address < 0 or view.end > size:
        extent = f"the {size or 0:,} bytes that the program has there"
        raise Fault("out of bounds", f"{describe_view(view)} lies outside {extent}")


def expand(program: Program, pieces: Sequence[Piece]) -> list[Step]:
    """The steps of one part of a program, in stream order."""
    commands = [command for piece in pieces for command in piece]
    if (length := unrolled_length(commands)) > MAX_INSTRUCTIONS:
        message = f"it issues {length:,} instructions; npuc simulates {MAX_INSTRUCTIONS:,}"
        raise Fault("past limits", message)
    encoder = Encoder()
    steps: list[Step] = []
    issued = Counter[str]()
    pending: dict[str, list[tuple[str, int]]] = {}
    for command in commands:
        times, body = command if isinstance(command, Repeat) else (1, (command,))
        prepared = [
            _check_wait(program, item)
            if isinstance(item, Wait)
            else (item, *_prepare(program, item, times, encoder))
            for item in body
        ]
        for iteration in range(times):
            for item in prepared:
                if isinstance(item, Wait):
                    target = (item.on, issued[item.on] - item.lag)
                    pending.setdefault(item.engine, []).append(target)
                    continue
                instruction, kernel, cost = item
                engine = instruction.engine
                waits = tuple(wait for wait in pending.pop(engine, ()) if wait[1] > 0)
                moved = instruction.at_iteration(iteration) if iteration else instruction
                steps.append(Step(moved, issued[engine], waits, kernel, cost))
                issued[engine] += 1
    return steps


def _check_wait(program: Program, wait: Wait) -> Wait:
    for name in (wait.engine, wait.on):
        if name not in program.machine.engines:
            raise Fault("malformed", unknown("engine", name, program.machine.engines))
    return wait


def _prepare(
    program: Program, instruction: Instruction, times: int, encoder: Encoder
) -> tuple[Kernel, Cost]:
    if not 0 <= instruction.layer < len(program.layers):
        raise Fault("malformed", f"an instruction names layer {instruction.layer}, which is absent")
    with blame(program.layers[instruction.layer].name):
        kernel = admit(program.machine, instruction)
        for view in (*instruction.inputs, *instruction.outputs):
            check_bounds(program, view)
            if view.step:
                check_bounds(program, view.at_iteration(times - 1))
    engine = program.machine.engines[instruction.engine]
    fetch = (engine.fetches_from, encoder.size(instruction)) if engine.fetches_from else None
    unit = engine.units[instruction.unit]
    return kernel, price(unit, kernel, instruction.inputs, instruction.outputs, fetch)
