"""The subcommands of the embedded C workflow."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..support.text import count, printable
from .entry import Verbose, tell
from .options import AsJson, argument, flag


def build(
    file: Annotated[
        Path,
        argument("INPUT.yaml", "The jobs, in the format of Axon's compiler."),
    ],
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Compile the models of a YAML file to C headers, test them, and compare their variants.

    The headers run on npuc's C runtime, not on Nordic's driver. Exits with 1 if a job fails.
    """
    from ..workflows import build as workflow
    from ..workflows.build.results import comparison

    jobs = workflow.build(file, tell)
    built = [job for job in jobs if not job.code]
    if as_json:
        print(json.dumps([asdict(job) for job in jobs], indent=2))
    else:
        sys.stdout.write("\n".join(f"{printable(x.job)}\n{comparison(x.variants)}" for x in built))
    folders = f"{file.parent / 'outputs'} and {file.parent / 'logs'}"
    tell(f"built {len(built)} of {count(len(jobs), 'job')}; see {folders}")
    if len(built) < len(jobs):
        raise typer.Exit(1)


def c_runtime(
    folder: Annotated[Path, argument("FOLDER", "Where to write them.")],
    force: bool = flag("--force", "Replace files that differ.", False),
) -> None:
    """Write the C runtime's sources, a CMake file and test programs into a folder."""
    from ..runtime.c import write_sources

    tell(f"wrote {count(len(write_sources(folder, force)), 'file')} into {folder}")
