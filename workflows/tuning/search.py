"""The tuner's loop. Each step follows from the ledger alone, so a killed run can resume."""

import json
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from ...compiler.cache.code import installation_digest
from ...compiler.options import Options
from ...compiler.options.config import vitisai_config
from ...compiler.scan import survey
from ...passes.target import load_target
from ...reports.findings import Scan
from ...simulator.energy import require_energy
from ...support.errors import NpucError, UsageError, error_context
from ...support.files import make_folder, remove_file, write_atomically
from ...support.plugins.option import Objective
from ...support.text import count
from .heuristics import Facts
from .ledger import COMPILER, LEDGER, LEDGER_VERSION, MODEL, Iteration, Ledger, Proposal, write_json
from .plan import Plan
from .proposals import Proposer
from .ranking import Ranking, rank
from .space import as_options, changes_passes, flattened, searchable
from .time_limit import TIMED_OUT
from .trial import KEPT, Depth, ModelBundle, Outcome, Pending, Result, Start, Task, program_file
from .value_check import first_difference, load_values, save_values

CONFIG, BEST, _VALUES = "vitisai_config.json", "best_vitisai_config.json", "values.npz"
BASELINE = Proposal("compile", (), None, {})
Answer = Literal["yes", "no", "stop"]


class Stop(NamedTuple):
    condition: Literal[
        "target-reached",
        "no-improvement-limit",
        "no-untried-flags",
        "user-stopped",
        "all-failed",
        "max-iterations",
        "error",
    ]
    detail: str


class Reporter(Protocol):
    def consent(self, proposal: Proposal) -> Answer:
        """Shows a proposal before it is compiled. Only a human says anything but yes."""
        ...

    def show(self, step: Iteration, decision: str) -> None: ...


class Search:
    def __init__(self, plan: Plan) -> None:
        """Analyses the model, and compiles nothing."""
        self.plan, self.options, settings = plan, searchable(), Options.of(plan.fixed)
        self.bundle = ModelBundle.of(plan.model, settings.signature)
        self.target = load_target(str(settings.target_npu), settings.machine)
        if "energy" in plan.objectives:
            require_energy(self.target.machine)
        try:
            self.scan, self.readable = survey(self.bundle.model, settings, compiles=False), True
        except UsageError:
            raise
        except NpucError:  # The baseline fails alike, and that is recorded.
            self.scan, self.readable = Scan.empty(str(settings.target_npu)), False
        if plan.memory_analysis and self.readable:
            digests = self.bundle.file_sha256, sha256(self.bundle.model).hexdigest()
            plan.memory_analysis.require_same_model(digests, settings.signature, self.scan)
        self.ledger = self._ledger()
        self._ahead: dict[str, Pending] = {}

    def _ledger(self) -> Ledger:
        plan, bundle = self.plan, self.bundle
        fixed = json.loads(json.dumps(flattened(plan.fixed)))
        fingerprint = {
            MODEL: sha256(bundle.model).hexdigest(),
            "set of fixed options": json.dumps(fixed, sort_keys=True),
            COMPILER: installation_digest(),
            "plugin": " ".join(sha256(source).hexdigest() for _, source in bundle.plugins),
            "board": sha256(plan.board.command.encode()).hexdigest() if plan.board else "",
        }
        if not (plan.folder / LEDGER).exists():
            if taken := [x for x in (BEST, "iteration_0") if (plan.folder / x).exists()]:
                raise NpucError(f"{plan.folder / taken[0]} is of no run; give another --work-dir")
            return Ledger(LEDGER_VERSION, fingerprint, fixed)
        ledger = Ledger.load(plan.folder)
        changed = [x for x in fingerprint if ledger.fingerprint.get(x) != fingerprint[x]]
        if [step.result.status for step in ledger.iterations] == ["failed"]:
            ledger.iterations = ()  # Its cause may have been fixed, and nothing is lost.
        steps = (*ledger.iterations, *ledger.stale)
        if COMPILER in changed:
            changed.remove(COMPILER)
            ledger = replace(ledger, iterations=(), stale=steps, decisions={})
        if changed and steps:
            raise NpucError(
                f"{plan.folder} holds a run with another {changed[0]}; "
                "give another --work-dir, or remove that one"
            )
        changes = (x for step in steps for x in step.proposal.changes if x.trade)
        if plan.mode == "autonomous" and (agreed := next(changes, None)):
            raise NpucError(
                f"{plan.folder} holds a run that tried {agreed.option} with your consent; "
                "resume it with --mode human-in-the-loop, or give another --work-dir"
            )
        return replace(ledger, fingerprint=fingerprint, fixed=fixed)

    @property
    def ranking(self) -> Ranking:
        return rank(self.ledger.iterations, self.plan.objectives)

    @property
    def proposer(self) -> Proposer:
        last = self.ranking.best or next(iter(self.ledger.iterations), None)
        chosen = self.ledger.fixed | (last.proposal.choices if last else {})
        current = {name: option.default for name, option in self.options.items()} | chosen
        saved = self.plan.memory_analysis and self.plan.memory_analysis.placement
        facts = Facts(self.scan, self.target, current, last, saved, partial(changes_passes, chosen))
        return Proposer(self.options, self.ledger, facts, self.plan.mode != "autonomous")

    def streak(self, objective: Objective) -> int:
        """The objective's iterations since the last improvement, not counting repeated programs."""
        streak, seen = 0, set[object]()
        for step, decision in zip(self.ledger.iterations, self.ranking.decisions, strict=True):
            is_new = step.result.figures is None or step.result.figures not in seen
            seen.add(step.result.figures)
            if decision.better:
                streak = 0
            elif is_new and step.proposal.objective == objective:
                streak += 1
        return streak

    def upcoming(self) -> list[Proposal] | Stop:
        """What would be tried, in order, if none of it were an improvement."""
        plan, best, done = self.plan, self.ranking.best, len(self.ledger.iterations)
        if self.ledger.stale:
            return [step.proposal for step in self.ledger.stale]
        if not done:
            return [BASELINE]
        fits = self._best_fits()
        offload = best.offload_percent if best and fits else None
        reached = offload and plan.target_offload is not None and offload >= plan.target_offload
        end = plan.objectives.index("offload") if reached else None if best else 1
        proposer, waiting, spent = self.proposer, list[Proposal](), list[Objective]()
        for objective in plan.objectives[1 if fits else 0 : end]:  # The first is `compile`.
            found = list(proposer.proposals(objective))
            room = len(found) if objective == "compile" else plan.patience - self.streak(objective)
            waiting += found[: max(room, 0)]
            spent += [objective] * (len(found) > max(room, 0))
        if waiting and done > plan.max_iterations:
            return Stop("max-iterations", f"{count(done - 1, 'iteration')} followed the baseline")
        if waiting:
            return waiting
        if reached:
            goal = f"offload is {offload:.1f}%, and the target {plan.target_offload:g}%"
            return Stop("target-reached", goal)
        if best is None:
            message = self.ledger.iterations[0].result.message
            return Stop("all-failed", f"none of {count(done, 'configuration')} compiles: {message}")
        if spent:
            streak = count(plan.patience, "iteration")
            return Stop("no-improvement-limit", f"{streak} in a row did not improve {spent[-1]}")
        return Stop("no-untried-flags", f"{count(done, 'configuration')} had evidence")

    def _depth(self, proposal: Proposal) -> Depth:
        """Fast depth gives only offload, so it serves only when offload is the first objective."""
        probing = proposal.objective == "offload" and self.plan.objectives[1] == "offload"
        fast = probing and self._best_fits() and self.plan.depth != "complete"
        return "fast" if fast else "complete"

    def _best_fits(self) -> bool:
        return (best := self.ranking.best) is not None and best.result.status != "oversize"

    def run(self, start: Start, reporter: Reporter) -> Stop:
        make_folder(self.plan.folder)
        self.ledger.running = True
        self.ledger.save(self.plan.folder)
        try:
            self._retry_timed_out(start, reporter)
            while not isinstance(next_up := self.upcoming(), Stop) or self._unconfirmed():
                if self._unconfirmed() and (
                    isinstance(next_up, Stop) or self._depth(next_up[0]) == "complete"
                ):
                    self._confirm(start, reporter)
                elif not isinstance(next_up, Stop) and not self._step(next_up, start, reporter):
                    while self._unconfirmed():
                        self._confirm(start, reporter)
                    return Stop("user-stopped", "you asked it to stop")
        except KeyboardInterrupt:
            return Stop("user-stopped", "it was interrupted")
        return next_up

    def _retry_timed_out(self, start: Start, reporter: Reporter) -> None:
        """The limit may be longer now, or the computer less busy."""
        for step in self.ledger.iterations:
            if step.result.message.startswith(TIMED_OUT):
                outcome = self._start(step.proposal, step.depth, start)()
                self._record(step.number, step.proposal, step.depth, outcome, reporter)

    def _unconfirmed(self) -> bool:
        return (best := self.ranking.best) is not None and best.depth == "fast"

    def _confirm(self, start: Start, reporter: Reporter) -> None:
        best = self.ranking.best
        assert best
        outcome = self._start(best.proposal, "complete", start)()
        self._record(best.number, best.proposal, "complete", outcome, reporter)

    def _step(self, proposals: list[Proposal], start: Start, reporter: Reporter) -> bool:
        proposal, answer = proposals[0], reporter.consent(proposals[0])
        if answer == "no" and proposal.changes:
            self.ledger.declined += (proposal,)
            self.ledger.stale = self.ledger.stale[1:]
            self.save("the run has not ended")
        elif answer == "yes":
            most = self.plan.lookahead if self.plan.mode == "autonomous" else 1
            first, *_ = [self._start(x, self._depth(x), start) for x in proposals[:most]]
            number = len(self.ledger.iterations)
            self._record(number, proposal, self._depth(proposal), first(), reporter)
        return answer == "yes" or (answer == "no" and bool(proposal.changes))

    def options_of(self, proposal: Proposal) -> dict[str, object]:
        return as_options(self.ledger.fixed | proposal.choices)

    def _start(self, proposal: Proposal, depth: Depth, start: Start) -> Pending:
        options = self.options_of(proposal)
        if (key := json.dumps([options, depth], sort_keys=True)) not in self._ahead:
            self._ahead[key] = start(self.bundle, Task(options, depth, self.scan.inputs))
        return lambda: self._ahead.pop(key)()

    def _record(
        self, number: int, proposal: Proposal, depth: Depth, outcome: Outcome, reporter: Reporter
    ) -> None:
        folder, result = self.plan.folder / f"iteration_{number}", outcome.result
        make_folder(folder)
        remove_file(program_file(folder))  # Of an earlier measurement.
        write_json(folder / CONFIG, vitisai_config(self.options_of(proposal)))
        for name, data in outcome.files.items():
            if self.ledger.fixed.get("keep_outputs") or not name.startswith(KEPT):
                make_folder((folder / name).parent)
                write_atomically(folder / name, data)
        rejected = {layer.name for layer in self.scan.layers if layer.status == "rejected"}
        rejected -= {layer.name for layer in result.host_layers}
        step = Iteration(number, proposal, depth, result, self._offload(result))
        step = replace(step, rejected_cycles=sum(outcome.layer_cycles.get(x, 0) for x in rejected))
        if result.figures:
            step = self._timed(self._checked(step, outcome))
        steps = self.ledger.iterations
        self.ledger.iterations = (*steps[:number], step, *steps[number + 1 :])
        if number == len(steps):
            self.ledger.stale = self.ledger.stale[1:]
        best, decisions = self.ranking
        metrics = {
            "decision": decisions[number].reason,
            "best_iteration": best and best.number,
            "iterations_without_improvement": self.streak(proposal.objective),
            "patience": self.plan.patience,
            "target_offload": self.plan.target_offload,
        }
        write_json(folder / "result.json", {"version": 1, **asdict(step), "stop_metrics": metrics})
        self.save("the run has not ended")
        reporter.show(step, decisions[number].reason)

    def _offload(self, result: Result) -> float | None:
        """The percentage of the source's operators on the NPU. Splitting one does not raise it."""
        if result.status == "failed":
            return None
        names = [layer.name for layer in result.host_layers]
        hosted = len(set(filter(None, names))) + names.count("")
        return 100 * max(1 - hosted / (self.scan.operators or 1), 0)

    def _checked(self, step: Iteration, outcome: Outcome) -> Iteration:
        """Compare the values with the first iteration's that has the same inexact options."""

        def lossy(other: Iteration) -> set[str]:
            return {name for name in other.proposal.choices if self.options[name].trades_accuracy}

        references = [x for x in self.ledger.iterations if x.values in ("reference", "traded")]
        if isinstance(outcome.values, str):
            verdict = "differ" if references else "unchecked"
            return replace(step, values=verdict, values_detail=outcome.values)
        alike = [other for other in references if lossy(other) == lossy(step)]
        if not alike:
            save_values(self._folder(step) / _VALUES, outcome.values)
        if not references:
            return replace(step, values="reference")
        expected = load_values(self._folder((alike or references)[0]) / _VALUES)
        change = first_difference(outcome.values, expected)
        verdict = "traded" if not alike else "differ" if change else "equal"
        return replace(step, values=verdict, values_detail=change)

    def _folder(self, step: Iteration) -> Path:
        return self.plan.folder / f"iteration_{step.number}"

    def _timed(self, step: Iteration) -> Iteration:
        """Time on the board. Runs alternate with the best iteration's, so that drift cancels."""
        board, rival = self.plan.board, self.confirmed_best()
        if board is None or step.result.status != "compiled" or step.values == "differ":
            return step

        def time(one: Iteration) -> float:
            files = {"config": self._folder(one) / CONFIG, "enf": program_file(self._folder(one))}
            return board.time(files | {"model": self.plan.model})

        if not rival or not rival.board_ms:
            with error_context(
                "fix the board's command, or leave out --board for the simulator's latency"
            ):
                return replace(step, board_ms=tuple(time(step) for _ in range(board.runs)))
        if rival.result.figures == step.result.figures:
            return replace(step, board_ms=rival.board_ms)
        ours, theirs = list[float](), list[float]()
        for number in range(2 * board.runs):
            if number % 4 in (1, 2):
                try:
                    ours.append(time(step))
                    continue
                except NpucError as error:
                    failure = replace(step.result, status="failed", message=str(error))
                    step = replace(step, result=failure)
            with error_context("the board has stopped working; run again to resume"):
                theirs.append(time(rival))
            if step.result.status == "failed":
                return step
        return replace(step, board_ms=tuple(ours), rival_ms=tuple(theirs))

    def save(self, stop: str) -> None:
        ledger, decisions = self.ledger, self.ranking.decisions
        ledger.decisions = {str(n): decision.reason for n, decision in enumerate(decisions)}
        ledger.untried = self.proposer.untried_reasons(self.plan.objectives, stop)
        ledger.save(self.plan.folder)
        if best := self.confirmed_best():
            write_json(self.plan.folder / BEST, vitisai_config(self.options_of(best.proposal)))
        elif not ledger.stale:
            remove_file(self.plan.folder / BEST)

    def confirmed_best(self) -> Iteration | None:
        """The best iteration at complete depth. After an interruption, a fast one may lead."""
        complete = [step for step in self.ledger.iterations if step.depth == "complete"]
        return rank(complete, self.plan.objectives).best
