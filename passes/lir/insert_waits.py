"""Order the engines wherever they touch the same bytes."""

from collections.abc import Iterator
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
from ...support.errors import NpucError
from ...support.limits import MAX_INSTRUCTIONS


@dataclass(frozen=True)
class InsertWaits(ModulePass):
    """Replace the program's waits by those that make it compute what its stream order would."""

    name = "lir-insert-waits"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        for wait in list(ops_of(program, lir.WaitOp)):
            Rewriter.erase_op(wait)
        parts = list(ops_of(program, lir.PartOp))
        for when in ("load", "run"):
            tracker = _Tracker()
            for command in [op for part in parts if part.when == when for op in part.block.ops]:
                tracker.follow(command)
            for before, lags in tracker.lags.items():
                waits = [lir.WaitOp.assemble(engine=e, on=o, lag=n) for (e, o), n in lags.items()]
                Rewriter.insert_op(waits, InsertPoint.before(before))
        program.synchronised = True


class _Tracker:
    def __init__(self) -> None:
        self.history = History()
        self.issue_times: dict[tuple[str, int], int] = {}
        self.lags: dict[Operation, dict[tuple[str, str], int]] = {}

    def follow(self, command: Operation) -> None:
        """One wait in a repeat serves all iterations, so it takes the least lag that any needs.

        A wait for something before the repeat goes before it. Left inside, it would chain each
        iteration to whatever its engine had just been given.
        """
        repeated = isinstance(command, lir.RepeatOp)
        times, body = (command.times, list(command.block.ops)) if repeated else (1, [command])
        if len(self.issue_times) + times * max(len(body), 1) > MAX_INSTRUCTIONS:
            raise NpucError(f"the program issues more than {MAX_INSTRUCTIONS:,} instructions")
        instructions = [lir.to_instruction(op, layer=0) for op in body]
        earlier = self.history.issued()
        for iteration in range(times):
            for op, instruction in zip(body, instructions, strict=True):
                now = self.history.issued()
                for on, count in self._issue(instruction.at_iteration(iteration)):
                    before, issued = (command, earlier) if count <= earlier[on] else (op, now)
                    lags, key = self.lags.setdefault(before, {}), (instruction.engine, on)
                    lags[key] = min(issued[on] - count, lags.get(key, MAX_INSTRUCTIONS))

    def _issue(self, instruction: Instruction) -> Iterator[tuple[str, int]]:
        """The engines and counts that the instruction must wait for."""
        history, engine = self.history, instruction.engine
        views = instruction.inputs, instruction.outputs
        clock = history.clock(engine)
        needed = {(a.engine, a.position) for _, a in history.unordered(clock, *views)}
        # Latest first: waiting for it often implies the others.
        for on, position in sorted(needed, key=self.issue_times.__getitem__, reverse=True):
            if clock.get(on, 0) <= position:
                history.learn(clock, on, position + 1)
                yield on, position + 1
        self.issue_times[engine, clock.get(engine, 0)] = len(self.issue_times)
        history.record(engine, clock, *views)
