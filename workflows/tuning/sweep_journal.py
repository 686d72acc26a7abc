"""The finished trials of a sweep, a line of JSON each, from which a second run resumes."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cache
from hashlib import sha256
from pathlib import Path

from ...compiler.cache.code import installation_digest
from ...simulator.interval import Interval
from ...support.errors import NpucError
from ...support.files import read_file, remove_file, writing
from ...support.files.overwrites import note_written
from ...support.parsing.values import convert
from .trial import ModelBundle, Outcome, Pending, Result, Start, Task


@dataclass(frozen=True)
class _Entry:
    """The fields of an `Outcome` that a sweep uses."""

    result: Result
    interval: Interval | None
    vendor_working_bytes: int | None
    figures: dict[str, object]


class Journal:
    """A trial is known by all that it depends on, so a changed sweep takes only what holds."""

    def __init__(self, path: Path) -> None:
        note_written(path)
        self.path, self.outcomes = path, dict[str, Outcome]()
        for line in read_file(path, own=True).splitlines() if path.exists() else ():
            with suppress(NpucError, ValueError, TypeError, RecursionError):  # It was cut short.
                key, entry = json.loads(line)
                self.outcomes[key] = Outcome(**vars(convert(_Entry, entry)))

    def resuming(self, start: Start) -> Start:
        digest = cache(_digest)

        def resume(bundle: ModelBundle, task: Task) -> Pending:
            text = json.dumps([digest(bundle), asdict(task)], sort_keys=True, default=repr)
            if (key := sha256(text.encode()).hexdigest()) in self.outcomes:
                return lambda: self.outcomes[key]
            wait = start(bundle, task)
            return lambda: self._record(key, wait())

        return resume

    def _record(self, key: str, outcome: Outcome) -> Outcome:
        if outcome.result.figures:  # A failure may be for lack of time or memory, and is retried.
            entry = _Entry(*(getattr(outcome, item.name) for item in fields(_Entry)))
            with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps([key, asdict(entry)])}")
        return outcome

    def remove(self) -> None:
        remove_file(self.path)


def _digest(bundle: ModelBundle) -> list[str]:
    sources = bundle.model, *(source for _, source in bundle.plugins)
    return [installation_digest(), *(sha256(source).hexdigest() for source in sources)]
