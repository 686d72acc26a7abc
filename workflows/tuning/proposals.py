"""Chooses what to try next, from the heuristics and the ledger."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from ...support.plugins.option import Objective, Option
from .heuristics import Facts, Hint, findings
from .ledger import Change, Ledger, Proposal

MOST_CHANGES = 3
_MOST_COMBINED = 5


@dataclass(frozen=True)
class Proposer:
    options: Mapping[str, Option]
    ledger: Ledger
    facts: Facts
    interactive: bool
    """Whether a user is there to consent."""

    def _free_options(self) -> list[Option]:
        free = (x for name, x in self.options.items() if name not in self.ledger.fixed)
        return [option for option in free if self.interactive or not option.needs_consent]

    def _changes(self, objective: Objective) -> list[Change]:
        hints = [
            (option, hint)
            for option in self._free_options()
            for hint in findings(self.facts, option).hints
            if objective in hint.objectives
        ]
        return [_change(*pair) for pair in sorted(hints, key=lambda pair: -pair[1].gain)]

    def proposals(self, objective: Objective) -> Iterator[Proposal]:
        """A proposal changes one option, or several for the objective `compile`."""
        last, earlier = self.facts.last, [x.proposal for x in self.ledger.iterations]
        earlier += self.ledger.declined
        seen = [proposal.choices for proposal in earlier]
        refused = {(x.option, x.value) for each in self.ledger.declined for x in each.changes}
        changes = [x for x in self._changes(objective) if (x.option, x.value) not in refused]
        if objective == "compile":
            changes, sizes = changes[:_MOST_COMBINED], range(1, MOST_CHANGES + 1)
        else:
            own = (proposal for proposal in earlier if proposal.objective == objective)
            tried = {(x.option, x.value) for proposal in own for x in proposal.changes}
            changes, sizes = [x for x in changes if (x.option, x.value) not in tried], (1,)
        for group in (group for size in sizes for group in combinations(changes, size)):
            news = {change.option: change.value for change in group}
            choices = (last.proposal.choices if last else {}) | news
            if len(news) == len(group) and choices not in seen:
                seen.append(choices)
                yield Proposal(objective, group, last and last.number, choices)

    def untried_reasons(self, objectives: Sequence[Objective], stop: str) -> dict[str, str]:
        """Why each option that is not fixed is left as it is."""
        waiting = {
            change.option: change
            for objective in objectives
            for proposal in self.proposals(objective)
            for change in proposal.changes
        }
        reasons: dict[str, str] = {}
        for name, option in self.options.items():
            found = findings(self.facts, option)
            serves = {objective for hint in found.hints for objective in hint.objectives}
            if name in self.ledger.fixed:
                continue
            if name in waiting:
                reasons[name] = f"{waiting[name].evidence}, but {stop}"
            elif not found.hints and self.facts.current[name] != option.default:
                reasons[name] = "the best configuration has it"
            elif not found.hints:
                reasons[name] = f"there is no evidence for it, as {found.otherwise}"
            elif serves.isdisjoint(objectives):
                reasons[name] = f"it would serve only {' and '.join(sorted(serves))}"
            elif option.needs_consent and not self.interactive:
                needs = f"{_trade(option)}, so it needs --mode human-in-the-loop"
                reasons[name] = f"{found.hints[0].evidence}, but {needs}"
            else:
                reasons[name] = "no other value has evidence"
        return reasons


def _trade(option: Option) -> str:
    if option.trades_accuracy:
        return "it trades accuracy"
    return "it changes the arrays that callers pass or get" * option.changes_contract


def _change(option: Option, hint: Hint) -> Change:
    trade = f"{_trade(option)}. {option.doc}" * option.needs_consent
    return Change(option.name, hint.value, option.default, hint.evidence, option.page, trade)
