"""A job's numbered errors, and its log."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from enum import IntEnum

from ...support.errors import NpucError
from ...support.text import printable

LEVELS = ("debug", "info", "warn", "error", "critical")


class Code(IntEnum):
    """The vendor's numbers, for the causes that can occur here."""

    INTERLAYER_BUFFER = -222
    PSUM_BUFFER = -232
    GENERIC = -900
    SKIPPED = -901
    ACTIVATION_BEFORE_SOFTMAX = -902
    COMPILER = -903
    NO_MODEL = -904
    LABELS_FORMAT = -905
    PREPROCESSING = -907
    WRITING = -908
    ACTIVATION_BEFORE_LEAKY_RELU = -909
    ACTIVATION = -910
    PERSISTENT_VARIABLE = -913
    MADE_PASSTHROUGH = -914
    HANDLER = -915
    SETTING = -916
    PASSTHROUGH = -917
    UNSUPPORTED = -918
    GRAPH = -919
    ACTIVATION_BEFORE_CPU_OPERATOR = -921


class BuildError(NpucError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def error_code(code: Code) -> Generator[None]:
    """Give this code to any error raised inside that has none."""
    try:
        yield
    except BuildError:
        raise
    except NpucError as error:
        raise BuildError(code, str(error)) from None


class JobLog:
    """Warnings and errors also go to `tell`, whatever the level of the log."""

    def __init__(self, job: str, tell: Callable[[str], None]) -> None:
        self.job, self.tell, self.level = job, tell, "info"
        self.entries: list[tuple[str, str]] = []

    def add(self, level: str, message: str, code: Code | None = None) -> None:
        message = f"{code.value}: {message}" if code else message
        if (level, message) not in self.entries:
            self.entries.append((level, message))
            if LEVELS.index(level) >= LEVELS.index("warn"):
                self.tell(f"{self.job}: {'warning' if level == 'warn' else 'error'}: {message}")

    def show_warning(self, message: Warning | str, *_: object) -> None:
        self.add("warn", str(message))

    def text(self) -> str:
        kept = (x for x in self.entries if LEVELS.index(x[0]) >= LEVELS.index(self.level))
        return "".join(f"{level.upper()}: {printable(message)}\n" for level, message in kept)
