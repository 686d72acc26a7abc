"""From a program's commands to the steps in each engine's queue, checked and with their costs."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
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
_Decoded = tuple[Kernel, Cost, Fetch | None]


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


def check_bounds(view: View, sizes: Mapping[str, int]) -> None:
    """`sizes` holds the bytes that the program has of each memory."""
    start, end = view.bounds
    if start < 0 or end > sizes.get(view.memory, -1):
        extent = f"the {sizes.get(view.memory, 0):,} bytes that the program has there"
        raise Fault("out of bounds", f"{describe_view(view)} lies outside {extent}")


def expand(program: Program, pieces: Sequence[Piece]) -> list[Step]:
    """The steps of the load-time code or of the run, in stream order."""
    if (length := sum(map(unrolled_length, pieces))) > MAX_INSTRUCTIONS:
        message = f"it issues {length:,} instructions; npuc simulates {MAX_INSTRUCTIONS:,}"
        raise Fault("past limits", message)
    decoder, store = _Decoder(program), program.machine.instruction_memory
    steps: list[Step] = []
    issued = Counter[str]()
    pending: dict[str, list[tuple[str, int]]] = {}
    pause = 0
    for piece in pieces:
        if store and piece and len(pieces) > 1:
            pause += store.fill + ceil(len(Encoder().piece(piece)) / store.width)
        for item in decoder.unroll(piece):
            if isinstance(item, Wait):
                pending.setdefault(item.engine, []).append((item.on, issued[item.on] - item.lag))
                continue
            instruction, decoded = item
            engine = instruction.engine
            waits = tuple(wait for wait in pending.pop(engine, ()) if wait[1] > 0)
            steps.append(Step(instruction, issued[engine], waits, *decoded, pause))
            pause = 0
            issued[engine] += 1
    return steps


def _effective_wait(machine: Machine, wait: Wait) -> Wait:
    """The wait as the machine executes it."""
    for name in (wait.engine, wait.on):
        if name not in machine.engines:
            raise Fault("malformed", unknown("engine", name, machine.engines))
    most = machine.engines[wait.on].ordering.max_lag
    return wait if most is None or wait.lag <= most else wait._replace(lag=most)


class _Decoder:
    """Instructions that differ only in their addresses are checked and costed once."""

    def __init__(self, program: Program) -> None:
        self.machine, self.layers = program.machine, program.layers
        self.sizes, self.encoder = program.memory_sizes, Encoder()
        self.known: dict[Hashable, _Decoded] = {}
        engines = program.machine.engines.items()
        self.representatives = {name: next(n for n, x in engines if x == e) for name, e in engines}
        """For each engine, the first with the same description, whose costs it shares."""

    def unroll(self, piece: Piece) -> Iterator[Wait | tuple[Instruction, _Decoded]]:
        for command in piece:
            times, body = command if isinstance(command, Repeat) else (1, (command,))
            if times < 1:  # Only a plugin's format can decode to this.
                raise Fault("malformed", f"a repeat is issued {times} times")
            items = [
                _effective_wait(self.machine, x) if isinstance(x, Wait) else self._check(x, times)
                for x in body
            ]
            yield from items
            for iteration in range(1, times):
                for x in items:
                    yield x if isinstance(x, Wait) else (x[0].at_iteration(iteration), x[1])

    def _check(self, instruction: Instruction, times: int) -> tuple[Instruction, _Decoded]:
        if not 0 <= (layer := instruction.layer) < len(self.layers):
            raise Fault("malformed", f"an instruction names layer {layer}, which is absent")
        with error_context(self.layers[layer].name):
            decoded = self._decode(instruction)
            for view in instruction.inputs + instruction.outputs:
                check_bounds(view, self.sizes)
                if view.step:
                    check_bounds(view.at_iteration(times - 1), self.sizes)
        return instruction, decoded

    def _decode(self, instruction: Instruction) -> _Decoded:
        unit, name, call, inputs, outputs, _, fetch = instruction
        form = [(x.memory, x.dtype, x.shape, x.strides, x.ring) for x in inputs + outputs]
        # The text of the parameters tells 1 from true, which a kernel may refuse.
        key = unit, self.representatives.get(name), repr(call), fetch, len(inputs), *form
        known = self.known.get(key)
        kernel = known[0] if known else admit(self.machine, instruction)
        engine = self.machine.engines[name]
        if fetch and (fetch[0] not in engine.reads or fetch[1] < 0):
            raise Fault("malformed", f"{name} cannot fetch {fetch[1]} bytes from {fetch[0]}")
        source = None if fetch else engine.fetches_from
        if source or not known:  # The size of an instruction depends on its addresses.
            fetch = (source, self.encoder.size(instruction)) if source else fetch
            cost = estimate_cost(engine.units[unit], kernel, inputs, outputs, fetch)
            known = self.known[key] = kernel, cost, fetch
        return known


def with_costs_of(steps: Sequence[Step], machine: Machine) -> list[Step]:
    """The same steps on a machine that differs only in its costs."""
    costs: dict[int, Cost] = {}  # By the old cost, which like instructions share.
    for step in steps:
        if id(step.cost) not in costs:
            unit = step.unit_in(machine)
            inputs, outputs = step.instruction.inputs, step.instruction.outputs
            costs[id(step.cost)] = estimate_cost(unit, step.kernel, inputs, outputs, step.fetch)
    return [step._replace(cost=costs[id(step.cost)]) for step in steps]
