"""From a program's commands to the steps in each engine's queue, checked and with their costs."""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import ceil
from typing import NamedTuple

from ..isa.disassembler import describe_view
from ..isa.encoding import Encoder
from ..isa.instructions import Instruction, Repeat, Wait, unrolled_length
from ..isa.machine import Machine, Unit
from ..isa.program import Piece, Program
from ..isa.views import View
from ..kernels import Kernel
from ..support.errors import error_context, unknown
from ..support.limits import MAX_INSTRUCTIONS
from .costs import Cost, estimate_cost
from .faults import Fault
from .limits import admit

Fetch = tuple[str, int]


class Step(NamedTuple):
    """One execution of an instruction."""

    instruction: Instruction
    position: int
    """Its index in its engine's queue."""
    waits: tuple[tuple[str, int], ...]
    """It starts only once each of these engines has finished that many steps."""
    kernel: Kernel
    cost: Cost
    fetch: Fetch | None = None
    """The memory that holds the instruction, and its size there, if fetching it takes bandwidth."""
    pause: int = 0
    """The cycles to load the part that it opens, if any. All engines stop for that time."""

    @property
    def engine(self) -> str:
        return self.instruction.engine

    def unit_in(self, machine: Machine) -> Unit:
        return machine.engines[self.engine].units[self.instruction.unit]


def check_bounds(program: Program, view: View) -> None:
    size = next((f.size for f in program.footprints if f.memory == view.memory), None)
    if size is None or view.start < 0 or view.end > size:
        extent = f"the {size or 0:,} bytes that the program has there"
        raise Fault("out of bounds", f"{describe_view(view)} lies outside {extent}")


def expand(program: Program, pieces: Sequence[Piece]) -> list[Step]:
    """The steps of one part of a program, in stream order."""
    commands = [command for piece in pieces for command in piece]
    if (length := unrolled_length(commands)) > MAX_INSTRUCTIONS:
        message = f"it issues {length:,} instructions; npuc simulates {MAX_INSTRUCTIONS:,}"
        raise Fault("past limits", message)
    preparer = _Preparer(program)
    steps: list[Step] = []
    issued = Counter[str]()
    pending: dict[str, list[tuple[str, int]]] = {}
    pauses = _pauses(program, pieces)
    pause = 0
    for number, command in enumerate(commands):
        pause += pauses.get(number, 0)
        times, body = command if isinstance(command, Repeat) else (1, (command,))
        prepared = [
            _effective_wait(program.machine, item)
            if isinstance(item, Wait)
            else (item, *preparer.prepare(item, times))
            for item in body
        ]
        for iteration in range(times):
            for item in prepared:
                if isinstance(item, Wait):
                    target = (item.on, issued[item.on] - item.lag)
                    pending.setdefault(item.engine, []).append(target)
                    continue
                instruction, kernel, cost, fetch = item
                engine = instruction.engine
                waits = tuple(wait for wait in pending.pop(engine, ()) if wait[1] > 0)
                moved = instruction.at_iteration(iteration) if iteration else instruction
                steps.append(Step(moved, issued[engine], waits, kernel, cost, fetch, pause))
                pause = 0
                issued[engine] += 1
    return steps


def _pauses(program: Program, pieces: Sequence[Piece]) -> dict[int, int]:
    """The cycles to load each part, by the number of its first command."""
    store, pauses, number = program.machine.instruction_memory, dict[int, int](), 0
    for piece in pieces if store and len(pieces) > 1 else ():
        assert store
        pauses[number] = store.fill + ceil(len(Encoder().piece(piece)) / store.width)
        number += len(piece)
    return pauses


def _effective_wait(machine: Machine, wait: Wait) -> Wait:
    """The wait as the machine executes it."""
    for name in (wait.engine, wait.on):
        if name not in machine.engines:
            raise Fault("malformed", unknown("engine", name, machine.engines))
    most = machine.engines[wait.on].ordering.max_lag
    return wait if most is None or wait.lag <= most else wait._replace(lag=most)


class _Preparer:
    """Instructions that differ only in their addresses are checked and costed once."""

    def __init__(self, program: Program) -> None:
        self.program, self.encoder = program, Encoder()
        self.sizes = {footprint.memory: footprint.size for footprint in program.footprints}
        self.known: dict[Hashable, tuple[Kernel, Cost, Fetch | None]] = {}
        self.representatives: dict[str, str] = {}
        """For each engine, the first with the same description, whose costs it shares."""
        engines = program.machine.engines
        for name, engine in engines.items():
            self.representatives[name] = next(n for n, x in engines.items() if x == engine)

    def prepare(self, instruction: Instruction, times: int) -> tuple[Kernel, Cost, Fetch | None]:
        program = self.program
        unit, name, call, inputs, outputs, layer = instruction
        if not 0 <= layer < len(program.layers):
            raise Fault("malformed", f"an instruction names layer {layer}, which is absent")
        engine, views = program.machine.engines.get(name), inputs + outputs
        source = engine and engine.fetches_from
        form = [(view.memory, *view[2:5], view.ring) for view in views]
        # The text of the parameters tells 1 from true, which a kernel may refuse.
        key = unit, self.representatives.get(name), repr(call), len(inputs), *form
        if key not in self.known or source:  # The size of an instruction depends on its addresses.
            with error_context(program.layers[layer].name):
                known = self.known.get(key)
                kernel = known[0] if known else admit(program.machine, instruction)
            fetch = (source, self.encoder.size(instruction)) if source else None
            assert engine
            self.known[key] = (
                kernel,
                estimate_cost(engine.units[unit], kernel, inputs, outputs, fetch),
                fetch,
            )
        for view in views:
            for moved in (view, view.at_iteration(times - 1)) if view.step else (view,):
                start, end = moved.bounds
                if start < 0 or end > self.sizes.get(view.memory, -1):
                    with error_context(program.layers[layer].name):
                        check_bounds(program, moved)
        return self.known[key]


def with_costs_of(steps: Sequence[Step], machine: Machine) -> list[Step]:
    """The same steps on a machine that differs only in its costs."""
    costs: dict[int, Cost] = {}  # By the old cost, which like instructions share.
    for step in steps:
        if id(step.cost) not in costs:
            unit, (_, _, _, inputs, outputs, _) = step.unit_in(machine), step.instruction
            costs[id(step.cost)] = estimate_cost(unit, step.kernel, inputs, outputs, step.fetch)
    return [step._replace(cost=costs[id(step.cost)]) for step in steps]
