"""Finding a program format: by name, by a file's content, or by an output's suffix."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from ..kernels.base import require
from ..support.errors import NpucError, NpucWarning, UsageError
from ..support.files import PathLike
from ..support.files.suffixes import require_suffix
from ..support.plugins import add_builtin, load_plugin, plugin_names
from .enf import Enf
from .instructions import Command
from .program import Program
from .program_format import ProgramFormat

add_builtin("program format", Enf.name, Enf)


def find_format(name: str) -> ProgramFormat:
    return make_format(name, load_plugin("program format", name))


def make_format(name: str, kind: object) -> ProgramFormat:
    """An instance of a plugin's class, once that is known to be complete."""
    subject = f"the program format {name!r}"
    if not (isinstance(kind, type) and issubclass(kind, ProgramFormat)):
        raise NpucError(f"{subject} is not a subclass of ProgramFormat")
    require(getattr(kind, "name", None) == name, f"{subject} has another `name`")
    if missing := sorted(kind.__abstractmethods__):
        raise NpucError(f"{subject} does not define {', '.join(missing)}")
    suffix = str(getattr(kind, "suffix", ""))
    if not suffix or Path(f"file{suffix}").suffix.lower() != suffix:
        raise NpucError(f"{subject} needs a `suffix` in lower case, such as '.bin'")
    return kind()


def all_formats() -> Iterator[ProgramFormat]:
    """Each is imported when its turn comes. One that does not load costs a warning."""
    yield Enf()  # The entry points take longer to read than a small program takes to run.
    for name in (name for name in plugin_names("program format") if name != Enf.name):
        try:
            yield find_format(name)
        except NpucError as error:
            warnings.warn(str(error), NpucWarning, stacklevel=1)


def detect_format(data: bytes) -> ProgramFormat | None:
    """The format that recognises the file. None for a model, or for IR."""
    for form in all_formats():
        try:
            with form.error_context():
                if form.recognises(data):
                    return form
        except NpucError as error:  # A faulty plugin must not stop every other file.
            warnings.warn(str(error), NpucWarning, stacklevel=1)
    return None


def require_format(data: bytes) -> ProgramFormat:
    if form := detect_format(data):
        return form
    raise NpucError("not a compiled program; make one with `npuc compile`")


def read_program(data: bytes, changes: Mapping[str, object] | None = None) -> Program:
    """Check and decode a program file of any format. `changes` are to its machine."""
    form = require_format(data)
    with form.error_context():
        form.check(data)
        program = form.decode_for(data, changes) if changes else form.decode(data)
        if type(program) is not Program:
            raise TypeError(f"decode() must return a Program, not {type(program).__name__}")
        commands: list[object] = [*chain(*program.load, *program.run)]
        if not all(isinstance(command, Command) for command in commands):
            raise TypeError("`load` and `run` must be tuples of pieces, each a tuple of commands")
    return program


def choose_format(names: Sequence[str], output: PathLike | None) -> ProgramFormat:
    """Of the named formats, the one that has the output's suffix, or else the first.

    A suffix that stands for anything else is an error.
    """
    if not names or isinstance(names, str):
        raise NpucError(f"a target's emitters must be a list of program formats, not {names!r}")
    forms = [find_format(name) for name in names]
    suffix = Path(output or "").suffix.lower()
    if chosen := next((form for form in forms if form.suffix == suffix), None):
        return chosen
    if suffix and any(form.suffix == suffix for form in all_formats()):
        suffixes = " or ".join(form.suffix for form in forms)
        way_out = f"end the name in {suffixes}, or choose another target"
        raise UsageError(f"{output}: the target has no {suffix} files; {way_out}")
    require_suffix(output, forms[0].suffix)
    return forms[0]


def suits_output(data: bytes, output: PathLike | None) -> bool:
    """Whether `choose_format` lets this program be written under that name."""
    try:
        return bool(choose_format([require_format(data).name], output))
    except UsageError:
        return False
