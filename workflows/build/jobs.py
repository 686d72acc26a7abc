"""Running every job of a build file."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ...support.errors import NpucError, NpucWarning
from ...support.files import PathLike, make_folder, write_atomically
from ...support.plugins import describe
from .job import Job
from .journal import BuildError, Code, Journal, coded
from .results import VariantResult, comparison
from .settings import read_jobs, read_settings
from .variants import variants_of


@dataclass(frozen=True)
class JobResult:
    job: str
    code: int
    """0, or the number of the error that stopped it."""
    error: str
    variants: list[VariantResult]


def build(path: PathLike, tell: Callable[[str], None] = lambda message: None) -> list[JobResult]:
    """A job that fails does not stop the others. `tell` gets warnings and errors as they come."""
    path = Path(path)
    document = read_jobs(path)
    owners: dict[str, str] = {}
    logs: dict[str, str] = {}
    done: list[JobResult] = []
    for job in cast("dict[str, object]", document.value):
        journal = Journal(job, tell)
        with warnings.catch_warnings():
            warnings.simplefilter("always", NpucWarning)
            warnings.showwarning = _into(journal)
            try:
                with coded(Code.GENERIC):
                    settings = read_settings(path, document, job, journal)
                    variants = variants_of(settings.model_name, settings.axes)
                    for name in (
                        settings.model_name.lower(),
                        *(variant.name for variant in variants),
                    ):
                        if owners.setdefault(name, job) != job:
                            problem = (
                                f"the job {owners[name]} has the name {name} too; change model_name"
                            )
                            raise BuildError(Code.SETTING, problem)
                    done.append(JobResult(job, 0, "", Job(settings, journal).run(variants)))
            except Exception as error:  # Even a fault of npuc's own must not stop the other jobs.
                code, message = Code.GENERIC, f"internal error: {describe(error)}"
                if isinstance(error, BuildError):
                    code, message = error.code, str(error)
                journal.note("critical", message, code)
                done.append(JobResult(job, code.value, message, []))
        for line in comparison(done[-1].variants).splitlines() if done[-1].variants else ():
            journal.note("info", line)
        name = re.sub(r"[^\w-]", "_", job, flags=re.ASCII).lower()[:80] or "_"
        logs[name] = logs.get(name, "") + journal.text()
        try:
            make_folder(path.parent / "logs")
            write_atomically(path.parent / "logs" / f"{name}.log", logs[name])
        except NpucError as error:
            tell(f"{job}: warning: {error}")
    return done


def _into(journal: Journal) -> Callable[..., None]:
    def show(message: Warning | str, *_: Any) -> None:
        journal.note("warn", str(message))

    return show
