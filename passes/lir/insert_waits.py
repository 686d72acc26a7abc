"""Order instructions that may overlap, wherever they touch the same bytes."""

from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.accesses import History
from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.instructions import Instruction
from ...isa.machine import Machine
from ...support.errors import NpucError, unknown
from ...support.limits import MAX_INSTRUCTIONS
from ..target import target_of


@dataclass(frozen=True)
class InsertWaits(ModulePass):
    """Replace the program's waits by those that make it compute what its stream order would."""

    name = "lir-insert-waits"
    needs = ("lir-allocate",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        for wait in list(ops_of(program, lir.WaitOp)):
            Rewriter.erase_op(wait)
        machine = target_of(program).machine
        for when in ("load", "run"):
            tracker = _Tracker(machine)
            for command in program.commands(when):
                tracker.follow(command)
            for before, lags in tracker.lags.items():
                waits = [lir.WaitOp.assemble(engine=e, on=o, lag=n) for (e, o), n in lags.items()]
                Rewriter.insert_op(waits, InsertPoint.before(before))
        program.synchronised = True

    @staticmethod
    def has_run(module: ModuleOp) -> bool:
        program = container_of(module, lir.ProgramOp)
        return program.synchronised or any(ops_of(program, lir.WaitOp))


class _Tracker:
    def __init__(self, machine: Machine) -> None:
        self.engines, self.history = machine.engines, History(machine)
        self.issued = Counter[str]()
        self.issue_times: dict[tuple[str, int], int] = {}
        self.lags: dict[Operation, dict[tuple[str, str], int]] = {}

    def follow(self, command: Operation) -> None:
        repeated = isinstance(command, lir.RepeatOp)
        times, body = (command.times, list(command.block.ops)) if repeated else (1, [command])
        if len(self.issue_times) + times * max(len(body), 1) > MAX_INSTRUCTIONS:
            raise NpucError(f"the program issues more than {MAX_INSTRUCTIONS:,} instructions")
        instructions = [lir.to_instruction(op, layer=0) for op in body]
        earlier = self.issued.copy()
        for iteration in range(times):
            for op, instruction in zip(body, instructions, strict=True):
                self._issue(instruction.at_iteration(iteration), op, command, earlier)

    def _issue(
        self, instruction: Instruction, op: Operation, command: Operation, earlier: Counter[str]
    ) -> None:
        """Note the waits that `op` needs. `earlier` counts what was issued before `command`.

        One wait in a repeat serves all iterations, so it takes the least lag that any needs. A wait
        for something before the repeat goes before it. Left inside, it would chain each iteration
        to whatever its engine had just been given.
        """
        history, engine = self.history, instruction.engine
        if engine not in self.engines:
            raise NpucError(unknown("engine", engine, self.engines))
        views = instruction.inputs, instruction.outputs
        clock = history.clock(engine)
        needed = {(a.engine, a.position) for _, a in history.unordered(engine, clock, *views)}
        # Latest first: waiting for it often implies the others.
        for on, position in sorted(needed, key=self.issue_times.__getitem__, reverse=True):
            if clock.get(on, 0) > position:
                continue
            before, issued = (command, earlier) if position < earlier[on] else (op, self.issued)
            lag, most = issued[on] - position - 1, self.engines[on].ordering.max_lag
            lag = lag if most is None else min(lag, most)
            history.learn(clock, on, issued[on] - lag)
            lags = self.lags.setdefault(before, {})
            lags[engine, on] = min(lag, lags.get((engine, on), lag))
        self.issue_times[engine, self.issued[engine]] = len(self.issue_times)
        self.issued[engine] += 1
        history.record(engine, clock, *views)
