"""What `npuc tune` asks: the settings that no flag gave, and consent to each proposal."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO, TypeVar

from ..compiler.options import Options
from ..compiler.scan import survey
from ..support.errors import NpucError, UsageError
from ..support.plugins import plugin_names
from ..support.plugins.option import Objective, Option
from ..support.text import printable
from ..workflows.tuning import text
from ..workflows.tuning.ledger import Iteration, Proposal
from ..workflows.tuning.plan import Plan, parse_objectives
from ..workflows.tuning.search import Answer, Search
from ..workflows.tuning.summary import float_layers
from .entry import tell

T = TypeVar("T")


def _ask(question: str, default: str, parse: Callable[[str], T]) -> T:
    """Until the answer is valid. The end of the input counts as an interruption."""
    while True:
        print(f"{question}{f' [{default}]' * bool(default)}: ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            print(file=sys.stderr)
            raise KeyboardInterrupt
        try:
            return parse(line.strip() or default)
        except NpucError as error:
            tell(str(error))


def _one_of(*choices: str) -> Callable[[str], Any]:
    def parse(answer: str) -> str:
        answer = answer.lower()
        begun = [choice for choice in choices if answer and choice.startswith(answer)]
        if answer not in choices and len(begun) != 1:
            raise UsageError(f"choose from {', '.join(choices)}")
        return answer if answer in choices else begun[0]

    return parse


def _number(name: str, kind: type, least: float, most: float) -> Callable[[str], Any]:
    return Option(name=name, default=kind(), doc="", bounds=(least, most)).parse


def _data_or_none(answer: str) -> Path | None:
    if answer.lower() in ("n", "no"):
        return None
    if not os.path.exists(path := os.path.expanduser(answer.strip("'\""))):
        raise UsageError(f"there is no {path}; give a .npy or .npz file, a folder, or no")
    return Path(path)


class Interview:
    """Without a terminal, the defaults apply."""

    def __init__(self, attended: bool) -> None:
        self._attended = attended

    def _settle(self, question: str, default: str, parse: Callable[[str], T]) -> T:
        return _ask(question, default, parse) if self._attended else parse(default)

    def device(self) -> str:
        names = plugin_names("target")
        if not self._attended:
            raise UsageError(f"give --device, which is never assumed: {', '.join(names)}")
        return _ask(f"Device ({', '.join(names)})", "", _one_of(*names))

    def calibration_data(self, model: Path, fixed: dict[str, Any]) -> Path | None:
        if not self._attended or not (model.is_file() or model.is_dir()):
            return None
        try:
            if not float_layers(survey(model, Options.of(fixed), compiles=False)):
                return None
        except NpucError:  # The search reports it.
            return None
        question = "Float layers stay on the host. To quantise a copy first, name calibration data"
        return _ask(question, "no", _data_or_none)

    def objectives(self, given: str | None, offload: bool) -> tuple[Objective, ...]:
        if given is not None:
            return parse_objectives(given)
        question = "Objectives in order (compile, offload, latency, memory)"
        default = "compile,offload" if offload else ",".join(Plan.objectives)
        return self._settle(question, default, parse_objectives)

    def choice(self, question: str, given: str | None, *choices: str) -> Any:
        question = f"{question} ({', '.join(choices)})"
        return given or self._settle(question, choices[0], _one_of(*choices))

    def patience(self, given: int | None) -> int:
        question, parse = (
            "Stop after how many iterations without improvement",
            _number("it", int, 1, 1000),
        )
        return given or self._settle(question, str(Plan.patience), parse)

    def target_offload(self, given: float | None, goals: Iterable[Objective]) -> float | None:
        if given is not None or "offload" not in goals:
            return given
        parse = _number("it", float, 0, 100)
        question = "Stop at what percentage of offload"
        return self._settle(
            question, "none", lambda x: None if x.lower() == "none" else parse(x.rstrip("%"))
        )


class Console:
    def __init__(self, search: Search, stream: TextIO) -> None:
        self._search, self._stream = search, stream

    def say(self, lines: Iterable[str]) -> None:
        print(*map(printable, lines), sep="\n", file=self._stream, flush=True)

    def consent(self, proposal: Proposal) -> Answer:
        number = len(self._search.ledger.iterations)
        self.say(["", text.heading(proposal, number), *text.proposal_lines(proposal)])
        if self._search.plan.mode == "autonomous":
            return "yes"
        choices = ("yes", "no", "stop") if proposal.changes else ("yes", "stop")
        default = "no" if any(change.trade for change in proposal.changes) else "yes"
        try:
            return _ask(f"Compile it ({', '.join(choices)})", default, _one_of(*choices))
        except KeyboardInterrupt:
            return "stop"

    def show(self, step: Iteration, decision: str) -> None:
        self.say(text.result_lines(step, decision))
