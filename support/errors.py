"""The errors and warnings that users see."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager


class NpucError(Exception):
    """Bad input or a failed check. The message is one line that names the cause."""


class UsageError(NpucError):
    """An unknown or malformed option, pass or target name."""


class InvalidInput(NpucError):
    """The arrays do not match the model's inputs."""


class InvalidInputType(InvalidInput, TypeError):
    """An input is no array, or has another dtype than the model takes."""


class InvalidInputValue(InvalidInput, ValueError):
    """The inputs have the wrong number, names or shapes."""


class OpenShape(NpucError):
    """An input has open dimensions, which are None among its `sizes`."""

    port: str
    sizes: list[int | None]


class OutOfWorkingMemory(NpucError):
    """The program does not fit the NPU's working memory, or the limit that was set on it."""


class MissingPackage(NpucError):
    """An optional dependency is not installed, which is no fault of the model."""


class NpucWarning(UserWarning):
    """Something that the user should know about a result that is still correct."""


@contextmanager
def error_context(subject: str) -> Generator[None]:
    """Put `subject`, a file or a layer, in front of any `NpucError` raised inside."""
    try:
        yield
    except NpucError as error:
        if subject:
            error.args = (f"{subject}: {error}",)
        raise


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """The message for a name that is not among `choices`, with the likeliest way out."""
    from difflib import get_close_matches

    known = sorted(choices)
    if close := get_close_matches(name, known, n=1, cutoff=0.75):
        return f"unknown {kind} {name!r}; did you mean {close[0]!r}?"
    if not known:
        return f"unknown {kind} {name!r}; there are none"
    if len(known) > 24:
        return f"unknown {kind} {name!r}"
    return f"unknown {kind} {name!r}; choose from {', '.join(known)}"
