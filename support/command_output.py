"""Reads the captured output of a user's command.

It goes to a file rather than a pipe, which the command's own children could hold open.
"""

from typing import IO


def captured_text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
