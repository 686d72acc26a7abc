"""What both commands do around their work: one line for each error, and the exit status."""

import gc
import json
import logging
import os
import sys
import warnings
from dataclasses import asdict
from typing import Annotated, Any, NoReturn

import typer

from ..support.errors import NpucError, NpucWarning, UsageError
from ..support.files.overwrites import protecting_inputs
from ..support.files.pipes import keeping_pipes
from ..support.plugins import describe, plugin_frames
from ..support.text import printable


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


_margin = ""


def tell(message: str) -> None:
    """Progress, warnings and errors go to standard error."""
    print(_margin + printable(message), file=sys.stderr)


def tell_in_comments() -> None:
    """For when IR goes to standard error too, and should read back."""
    global _margin
    _margin = "// "


def as_json_text(record: Any) -> str:
    return f"{json.dumps(asdict(record), indent=2)}\n"


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not sys.stderr.isatty():
            tell(record.getMessage())
            return
        # On a terminal, each count takes the place of the one before.
        share = getattr(record, "share", 1)
        bar = f"[{'#' * int(20 * share):20}] " * (share < 1)
        line = f"\x1b[K{_margin}{bar}{printable(record.getMessage())}"
        print(line, end="\r" if bar else "\n", file=sys.stderr, flush=True)


def _be_verbose(verbose: bool) -> None:
    if verbose:
        logging.getLogger("npuc").setLevel(logging.INFO)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"npuc {version('npuc')}")
        raise typer.Exit


Verbose = Annotated[
    bool,
    typer.Option(
        "-v",
        "--verbose",
        callback=_be_verbose,
        help="Show each pass and each fallback to the host.",
    ),
]
Version = Annotated[
    bool,
    typer.Option(
        "-V", "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
]


def run_app(app: typer.Typer, name: str) -> NoReturn:
    def fail(message: str, status: int) -> NoReturn:
        tell(f"{name}: error: {message}")
        sys.exit(status)

    def warn(message: Warning | str, *_: Any) -> None:
        tell(f"{name}: warning: {message}")

    logging.getLogger("npuc").addHandler(_Progress())
    logging.getLogger("npuc.progress").setLevel(logging.INFO)  # Shown even without -v.
    gc.set_threshold(400_000)  # IR is many small objects that stay, which each sweep would revisit.
    warnings.showwarning = warn
    warnings.simplefilter("always", NpucWarning)
    try:
        with protecting_inputs(), keeping_pipes():
            status = app(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except NpucError as error:
        fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except typer.TyperException as error:
        fail(" ".join(error.format_message().split()), error.exit_code)
    except MemoryError:
        fail("this machine ran out of memory", 1)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except OSError as error:
        # Python would report the failure again when it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        fail(str(error), 1)
    except Exception as error:
        if not plugin_frames(error):
            raise
        fail(f"a plugin failed: {describe(error)}", 1)
    gc.freeze()  # Or Python would sweep all of it once more on its way out.
    sys.exit(status or 0)
