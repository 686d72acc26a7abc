"""Running every job of a build file."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import cast

from ...support.errors import NpucError, NpucWarning
from ...support.files import PathLike, make_folder, write_atomically
from ...support.files.overwrites import protecting_inputs
from ...support.parsing.documents import Document
from ...support.plugins import describe
from .job import Job
from .log import BuildError, Code, JobLog, error_code
from .results import VariantResult, comparison
from .settings import Settings, read_jobs, read_settings
from .variants import variants_of
from .workspace import Workspace


@dataclass(frozen=True)
class JobResult:
    job: str
    code: int
    """0, or the number of the error that stopped it."""
    error: str
    variants: list[VariantResult]


@protecting_inputs()
def build(path: PathLike, tell: Callable[[str], None] = lambda message: None) -> list[JobResult]:
    """A job that fails does not stop the others. `tell` gets warnings and errors as they come."""
    path = Path(path)
    document = read_jobs(path)
    jobs = cast("dict[str, object]", document.value)
    workspace = Workspace(path, jobs)
    names = {job: _names(path, document, job) for job in jobs}
    logs: dict[Path, str] = {}
    done: list[JobResult] = []
    for job in jobs:
        log = JobLog(job, tell)
        with warnings.catch_warnings(action="always", category=NpucWarning):
            warnings.showwarning = log.show_warning
            try:
                with error_code(Code.GENERIC):
                    settings = read_settings(path, document, job, log)
                    done.append(JobResult(job, 0, "", _run(settings, log, workspace, names)))
            except Exception as error:  # Even a fault of npuc's own must not stop the other jobs.
                code, message = Code.GENERIC, f"internal error: {describe(error)}"
                if isinstance(error, BuildError):
                    code, message = error.code, str(error)
                log.add("critical", message, code)
                if workspace.has_output_of(job):
                    log.add("warn", "outputs/ still holds files of this job's earlier build")
                done.append(JobResult(job, code.value, message, []))
        for line in comparison(done[-1].variants).splitlines() if done[-1].variants else ():
            log.add("info", line)
        file = workspace.log_of(job)
        logs[file] = logs.get(file, "") + log.text()
        try:
            workspace.require_unread(file)
            make_folder(file.parent)
            write_atomically(file, logs[file])
        except NpucError as error:
            tell(f"{job}: warning: {error}")
    return done


def _names(path: Path, document: Document, job: str) -> set[str]:
    """The names of a job's model and variants. Bad settings are reported when the job runs."""
    try:
        settings = read_settings(path, document, job, JobLog(job, lambda message: None))
    except NpucError:
        return set()
    variants = variants_of(settings.model_name, settings.axes)
    return {settings.model_name.lower(), *(variant.name for variant in variants)}


def _run(
    settings: Settings, log: JobLog, workspace: Workspace, names: dict[str, set[str]]
) -> list[VariantResult]:
    for other in takewhile(log.job.__ne__, names):
        if shared := names[other] & names[log.job]:
            problem = f"the job {other} has the name {min(shared)} too; change model_name"
            raise BuildError(Code.SETTING, problem)
    job = Job(settings, log)
    results = job.run(variants_of(settings.model_name, settings.axes))
    files = {name: x.encode() if isinstance(x, str) else x for name, x in job.files.items()}
    others = {name for other, own in names.items() if other != log.job for name in own}
    with error_code(Code.WRITING):
        workspace.replace(settings.model_name.lower(), files, others, log)
    return results
