"""Reading the tables of a YAML file, with a line number for each fault.

Scalars stay text until a key says what they are, so that the version `1.10` is not 1.1.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..support.errors import NpucError, unknown
from ..support.files import read_file
from ..support.parsing.documents import Document, DocumentError, in_file, read_document, typed_value
from ..support.parsing.values import Keys
from ..support.plugins.option import Option

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FILE_VERSION = 1
Record = TypeVar("Record", bound="DataclassInstance")
T = TypeVar("T")


class Table:
    def __init__(self, document: Document, value: object, keys: Keys, known: str) -> None:
        self._document, self._keys = document, keys
        if value not in (None, "") and not isinstance(value, dict):
            raise DocumentError("it must be a table of keys", document.line_of(keys), keys)
        given = cast("dict[str, object]", value or {})
        for key in given:
            if key not in known.split():
                raise self.fault(key, unknown("key", key, known.split()))
        self._given = {key: x for key, x in given.items() if x not in ("", "null", "~")}

    def fault(self, key: str, problem: str) -> DocumentError:
        return DocumentError(
            problem, self._document.line_of((*self._keys, key)), (*self._keys, key)
        )

    def get(self, key: str, read: Callable[[str], T]) -> T | None:
        if (value := self._given.get(key)) is None:
            return None
        try:
            if not isinstance(value, str):
                raise NpucError("it must be one value")
            return read(value.strip())
        except NpucError as error:
            raise self.fault(key, str(error)) from None

    def table(self, key: str, known: str) -> "Table":
        return Table(self._document, self._given.get(key), (*self._keys, key), known)

    def tables(self, key: str, known: str) -> list["Table"]:
        if not isinstance(items := self._given.get(key, []), list):
            raise self.fault(key, "it must be a list, with a dash before each entry")
        numbered = enumerate(cast("list[object]", items))
        return [Table(self._document, x, (*self._keys, key, str(n)), known) for n, x in numbered]

    def typed(self, key: str, check: Callable[[dict[str, Any]], T]) -> T:
        """A table of free form."""
        try:
            if not isinstance(value := self._given.get(key, {}), Mapping):
                raise NpucError("it must be a table of keys")
            return check(cast("dict[str, Any]", typed_value(cast("object", value))))
        except NpucError as error:
            raise self.fault(key, str(error)) from None


@contextmanager
def opened(path: Path, known: str) -> Generator[Table]:
    with in_file(path):
        document = read_document(read_file(path), typed=False, indexed=True)
        table = Table(document, document.value, (), f"version {known}")
        if (version := table.get("version", str)) not in (None, str(FILE_VERSION)):
            raise table.fault("version", f"it is {version}; this npuc reads {FILE_VERSION}")
        yield table


def number(least: float, most: float, whole: bool = True) -> Callable[[str], Any]:
    return Option(name="it", default=0 if whole else 0.0, doc="", bounds=(least, most)).parse


def switch(text: str) -> bool:
    words = {"yes": "true", "on": "true", "no": "false", "off": "false"}
    return bool(Option(name="it", default=False, doc="").parse(words.get(text.lower(), text)))


def overridden(settings: Record, given: dict[str, Any]) -> Record:
    """A dataclass, with those of `given` that are set."""
    return replace(settings, **{key: x for key, x in given.items() if x is not None})
