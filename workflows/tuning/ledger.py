"""The record of a tuning run. It is written after each step, and a run resumes from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...compiler.cache.code import installation_digest
from ...compiler.options.fe_args import fe_arg_names
from ...support.errors import NpucError, error_context, unknown
from ...support.files import read_file, write_atomically
from ...support.parsing.values import convert
from ...support.plugins.option import Objective
from .space import describe
from .trial import Depth, Result

LEDGER_VERSION = 2
LEDGER = "optimization_ledger.json"
MODEL, COMPILER = "model", "version of npuc"
"""Keys of the fingerprint."""


@dataclass(frozen=True)
class Change:
    option: str
    value: object
    default: object
    evidence: str
    page: str
    trade: str = ""
    """What the user gives up for it."""


@dataclass(frozen=True)
class Proposal:
    objective: Objective
    changes: tuple[Change, ...]
    base: int | None
    """The iteration that it builds on."""
    choices: dict[str, object]
    """All the options that it sets, apart from the user's."""


@dataclass(frozen=True)
class Iteration:
    number: int
    proposal: Proposal
    depth: Depth
    result: Result
    offload_percent: float | None = None
    values: Literal["reference", "equal", "differ", "traded", "unchecked"] = "unchecked"
    """`traded`: the first iteration with an inexact option, with which later ones are compared."""
    values_detail: str = ""
    board_ms: tuple[float, ...] = ()
    rival_ms: tuple[float, ...] = ()
    """The times of the best iteration so far, measured alternately with this one's."""
    rejected_cycles: int = 0
    """The cycles of the layers that only legalising brings onto the NPU."""


@dataclass
class Ledger:
    version: int
    fingerprint: dict[str, str]
    """Digests of everything that the results depend on."""
    fixed: dict[str, object]
    iterations: tuple[Iteration, ...] = ()
    declined: tuple[Proposal, ...] = ()
    decisions: dict[str, str] = field(default_factory=dict[str, str])
    """By iteration, whether it became the best, and why."""
    untried: dict[str, str] = field(default_factory=dict[str, str])
    """By option, why it has not been tried, or not tried further."""
    running: bool = False
    """Still true if the process that wrote it died, which a compilation may have caused."""
    stale: tuple[Iteration, ...] = ()
    """Iterations that another version of npuc measured, which must be measured again."""

    @property
    def is_stale(self) -> bool:
        """Whether another npuc measured `iterations`."""
        return self.fingerprint.get(COMPILER) != installation_digest()

    def save(self, folder: Path) -> None:
        write_json(folder / LEDGER, asdict(self))

    @staticmethod
    def load(folder: Path) -> "Ledger":
        data = read_file(path := folder / LEDGER, own=True)
        with error_context(str(path)):
            try:
                content: Any = json.loads(data)
                version = content["version"]
            except (ValueError, TypeError, KeyError, RecursionError):
                raise NpucError("it is not a ledger of `npuc tune`, or is damaged") from None
            if version not in range(1, LEDGER_VERSION + 1):
                newest = f"this npuc reads up to {LEDGER_VERSION}"
                raise NpucError(f"its version is {version!r}; {newest}")
            # What version 1 lacks has defaults.
            return convert(Ledger, content | {"version": LEDGER_VERSION})

    def why(self, option: str) -> list[str]:
        if option == "fe_args":
            flags = (name for name in (*self.fixed, *self.untried) if name in fe_arg_names())
            return [line for name in flags for line in self.why(name)]
        option = "target_npu" if option == "device" else option

        def mentions(proposal: Proposal, event: str, outcome: str) -> list[str]:
            own = (change for change in proposal.changes if change.option == option)
            return [
                f"{describe({option: x.value})} {event}, as {x.evidence}; {outcome}" for x in own
            ]

        lines, again = list[str](), "resume the run to measure it again"
        for step in self.iterations:
            decision = self.decisions.get(str(step.number), "it is not judged yet")
            lines += mentions(step.proposal, f"was tried in iteration {step.number}", decision)
        if lines and self.is_stale:
            lines[-1] += f" (by another version of npuc; {again})"
        for step in self.stale:
            lines += mentions(step.proposal, "was tried by another version of npuc", again)
        for proposal in self.declined:
            lines += mentions(proposal, "was proposed", "you declined")
        if option in self.fixed:
            lines.append(f"{describe({option: self.fixed[option]})} is fixed for this run")
        elif option in self.untried:
            further = "further" if lines else "at all"
            lines.append(f"{option} was not tried {further}: {self.untried[option]}")
        if not lines:
            tried = (x.option for step in self.iterations for x in step.proposal.changes)
            raise NpucError(unknown("option", option, {*self.untried, *self.fixed, *tried}))
        return lines


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=2) + "\n")
