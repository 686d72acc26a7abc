"""Test files: parts between `// -----` lines, and the errors that their comments expect."""

import re
from collections.abc import Callable
from typing import TypeVar

from ..support.errors import NpucError, UsageError

SEPARATOR = "// -----\n"
_EXPECTED = re.compile(r"//\s*expected-error\s*(?:@\S+\s*)?\{\{(.*)\}\}")

T = TypeVar("T")


def process_parts(
    text: str, work: Callable[[str, int], T], *, split: bool, verify: bool
) -> list[T]:
    """`work` takes a part and its first line's number. A part that fails rightly gives nothing."""
    results: list[T] = []
    line = 1
    for part in re.split(r"(?m)^// -----[ \t]*\n", text) if split else [text]:
        if split and not part.strip():
            continue
        expected = _EXPECTED.findall(part) if verify else []
        try:
            result = work(part, line)
        except NpucError as error:
            if not expected or isinstance(error, UsageError):
                raise
            for message in expected:
                if message not in str(error):
                    raise NpucError(f"expected the error {message!r}, but got: {error}") from None
        else:
            if expected:
                raise NpucError(f"line {line}: expected the error {expected[0]!r}, but got none")
            results.append(result)
        line += part.count("\n") + 1
    return results
