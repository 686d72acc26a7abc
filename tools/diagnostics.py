"""`--split-input-file` and `--verify-diagnostics`, as MLIR's tools have them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from ..support.errors import NpucError, UsageError

SEPARATOR = "// -----\n"
_EXPECTED = re.compile(r"//\s*expected-error\s*(?:@([-+]\d+|above|below)\s*)?\{\{(.*)\}\}")
_CODE = re.compile(r"\s*(?!//)\S")

T = TypeVar("T")


class _Expectation(NamedTuple):
    text: str
    line: int | None

    def check(self, error: str) -> None:
        if self.text not in error:
            raise NpucError(f"expected the error {self.text!r}, but got: {error}")
        place = re.match(r"line (\d+): ", error)
        if place and self.line not in (None, int(place[1])):
            raise NpucError(f"expected an error on line {self.line}, but got: {error}")


def _expectations(lines: list[str], first_line: int) -> Iterator[_Expectation]:
    code = [n for n, line in enumerate(lines) if _CODE.match(line)]
    for number, line in enumerate(lines):
        for place, text in _EXPECTED.findall(line):
            if place == "above":
                meant = max((n for n in code if n < number), default=0)
            elif place == "below":
                meant = min((n for n in code if n > number), default=number)
            else:
                meant = number + int(place or 0)
            yield _Expectation(text, first_line + meant if place else None)


def process_parts(
    text: str, work: Callable[[str, int], T], *, split: bool, verify: bool
) -> list[T]:
    """Call `work` with each part and its first line's number. Expected errors give no result."""
    results: list[T] = []
    next_line = 1
    for part in re.split(r"(?m)^// -----[ \t]*\n", text) if split else [text]:
        lines = part.split("\n")
        line, next_line = next_line, next_line + len(lines)
        expected = list(_expectations(lines, line)) if verify else []
        if split and not expected and not any(map(_CODE.match, lines)):
            continue
        try:
            result = work(part, line)
        except NpucError as error:
            if not expected or isinstance(error, UsageError):
                raise
            for expectation in expected:
                expectation.check(str(error))
        else:
            if expected:
                missed = expected[0].text
                raise NpucError(f"line {line}: expected the error {missed!r}, but got none")
            results.append(result)
    return results
