"""The range check that the records of a machine description share."""

from dataclasses import fields
from typing import Any

from ..support.parsing.values import InvalidValue


def check_numbers(record: Any, *positive: str) -> None:
    """Each number in a dataclass must be zero or more, and those named must be above zero."""
    for item in fields(record):
        value = getattr(record, item.name)
        if type(value) not in (int, float):
            continue
        least = 1e-6 if item.name in positive else 0
        if not least <= value <= 1e15:
            expected = "positive" if least else "zero or more"
            problem = f"{item.name} is {value}; it must be {expected}, and at most 1e15"
            raise InvalidValue(problem, item.name)
        if item.type in (int, "int") and value % 1:
            raise InvalidValue(f"{item.name} is {value}; it must be a whole number", item.name)
