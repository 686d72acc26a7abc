"""What both commands share: help, progress, one line for each error, and the exit status."""

import gc
import json
import logging
import os
import sys
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from ..support.errors import NpucError, NpucWarning, UsageError
from ..support.files.overwrites import protecting_inputs
from ..support.files.pipes import keeping_pipes
from ..support.lazy_dataclasses import defer_dataclass_methods
from ..support.plugins import describe, plugin_frames
from ..support.text import printable
from .plain_values import convert_plainly

if TYPE_CHECKING:
    from rich.progress import Progress


def _hide_python_types(ctx: Any) -> None:
    """Typer's help would show `<bool>`, `<path>` and `[x>=1]`, and has no setting against it."""
    for parameter in ctx.command.get_params(ctx):
        shown = parameter.metavar if isinstance(parameter, TyperOption) else ""
        if parameter.type_descriptor.is_choice and not shown:
            shown = "|".join(parameter.type_descriptor.choices or ())
        parameter.display_type_rich = lambda ctx, shown=shown: shown  # pyright: ignore[reportUnknownLambdaType]
        parameter.min = parameter.max = None


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        convert_plainly(self.get_params(ctx))
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_python_types(ctx)
        super().format_help(ctx, formatter)


class _Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        convert_plainly(self.get_params(ctx))
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_python_types(ctx)
        super().format_help(ctx, formatter)


class _App(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Any:
        return super().command(*arguments, cls=_Command, **options)


def new_app() -> typer.Typer:
    return _App(
        cls=_Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


class _LogHandler(logging.Handler):
    """Prints each record as a line. On a terminal, unfinished work is a progress bar instead."""

    bar: "Progress | None" = None

    def emit(self, record: logging.LogRecord) -> None:
        if (share := getattr(record, "share", 1)) == 1 or not sys.stderr.isatty():
            tell(record.getMessage())
            return
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            self.bar = Progress(
                BarColumn(20),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self.bar.add_task("", total=1)
            self.bar.start()
        text = printable(record.getMessage())
        self.bar.update(self.bar.task_ids[0], completed=share, description=text, refresh=True)

    def erase_bar(self) -> None:
        if self.bar is not None:
            self.bar.stop()
            self.bar = None


_handler, _margin = _LogHandler(), ""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise NpucError(f"this needs {missing[0]}: install npuc with its `{extra}` extra")


def tell(message: str) -> None:
    """Print progress, a warning or an error on standard error."""
    _handler.erase_bar()
    print(_margin + printable(message), file=sys.stderr)


def tell_in_comments() -> None:
    """Make later messages comments, so that IR on standard error still parses."""
    global _margin
    _margin = "// "


def as_json_text(record: Any) -> str:
    return f"{json.dumps(asdict(record), indent=2)}\n"


def _be_verbose(verbose: bool) -> None:
    if verbose:
        logging.getLogger("npuc").setLevel(logging.INFO)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from ..simulator.native import describe_kernels

        print(f"npuc {version('npuc')}\nkernels: {describe_kernels()}")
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
        "-V",
        "--version",
        callback=_print_version,
        is_eager=True,
        help="Show the version, and which kernels simulate.",
    ),
]


def run_app(app: typer.Typer, name: str) -> NoReturn:
    def fail(message: str, status: int) -> NoReturn:
        tell(f"{name}: error: {message}")
        sys.exit(status)

    def warn(message: Warning | str, *_: Any) -> None:
        tell(f"{name}: warning: {message}")

    logging.getLogger("npuc").addHandler(_handler)
    logging.getLogger("npuc.progress").setLevel(logging.INFO)  # Shown even without -v.
    # IR is many small objects that stay, which each sweep would revisit. A small model needs none.
    gc.set_threshold(1_000_000)
    defer_dataclass_methods()
    # Typer uses pydantic, which would read every installed package's metadata to look for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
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
    finally:
        _handler.erase_bar()
    gc.freeze()  # Or Python would sweep all of it once more on its way out.
    sys.exit(status or 0)
