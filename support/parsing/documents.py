"""YAML that users write, as plain values that remember their lines.

PyYAML only parses. Scalars are read here, because YAML 1.1 takes `1e6` for text, `010` for 8 and
`on` for true, and lets the second of two equal keys win.
"""

import re
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, cast

from ..errors import NpucError, UsageError
from ..limits import MAX_NESTING
from ..text import printable, shorten
from .quantities import parse_quantity
from .values import Keys, dotted

MAX_DOCUMENT_BYTES = 256 << 10
MAX_DOCUMENT_VALUES = 50_000
"""Counted with YAML aliases expanded."""

WINDOWS_PATH_ADVICE = "write a Windows path in single quotes, or with forward slashes"
LITERALS = {"true": True, "false": False, "null": None, "none": None, "~": None}
"""Other words, such as `on`, stay text until a key's type says that they are booleans."""


class DocumentError(NpucError):
    """What is wrong with a document, and where."""

    def __init__(self, problem: str, line: int = 1, keys: Keys = ()) -> None:
        where = f"{printable(shorten(dotted(keys), 100))}: " if keys else ""
        super().__init__(f"{where}{problem}")
        self.line = line


@contextmanager
def in_file(path: object, kind: type[NpucError] = NpucError) -> Generator[None]:
    """Put the file and the line in front of a `DocumentError`, and raise it as `kind`."""
    try:
        yield
    except DocumentError as error:
        raise kind(f"{path}:{error.line}: {error}") from None


@dataclass(frozen=True)
class Document:
    value: object
    lines: dict[Keys, int]

    def line_of(self, keys: Keys) -> int:
        """The line of the key or, if it is absent, of the nearest enclosing table."""
        around = (keys[:length] for length in range(len(keys), 0, -1))
        return next((self.lines[outer] for outer in around if outer in self.lines), 1)


def read_document(data: bytes, typed: bool = True, indexed: bool = False) -> Document:
    """Parse YAML or JSON. Without `typed`, every scalar is text, and a missing value is "".

    With `indexed`, the path to a list's item includes its index.
    """
    import yaml

    library: Any = yaml  # Its nodes and events have no useful annotations.
    text = _without_tabs(_tidy_json(_decode(library, data)))
    try:
        _check_events(library, text)
        root = library.compose(text, library.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # The parser notices an open quote or a missing colon only on some later line.
        start = error.context_mark if isinstance(error, library.scanner.ScannerError) else None
        mark = start or error.problem_mark
        problem = printable(", ".join(filter(None, (error.context, error.problem))))
        if start and re.match(r'"[^"\n]*\\', text[start.index :]):
            problem += f"; {WINDOWS_PATH_ADVICE}"
        raise DocumentError(f"not valid YAML: {problem}", mark.line + 1 if mark else 1) from None
    except (ValueError, OverflowError):
        raise DocumentError("not valid YAML: an escape or a directive is out of range") from None
    reader = _Reader(typed, indexed)
    return Document(None if root is None else reader.read(root, (), 0), reader.lines)


def parse_setting(text: str) -> tuple[str, object]:
    """Parse `PATH=VALUE`, where the value is YAML."""
    path, equals, value = (part.strip() for part in text.partition("="))
    if not (path and equals and value):
        raise UsageError(f"the setting {text!r} is not of the form PATH=VALUE")
    try:
        document = read_document(value.encode(errors="surrogateescape"))
    except DocumentError as error:
        raise UsageError(f"the setting {text!r}: {error}") from None
    return path, document.value


def _decode(yaml: Any, data: bytes) -> str:
    """PyYAML's reader decodes the bytes, as YAML's specification says."""
    if len(data) > MAX_DOCUMENT_BYTES:
        raise DocumentError(f"the text is above the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    try:
        text = yaml.reader.Reader(data).prefix(len(data)).strip("\N{BYTE ORDER MARK}\0")
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # It decodes, and the position counts characters.
            line = data.decode(errors="replace").count("\n", 0, error.position) + 1
            problem = f"the character {error.character:#x} is not text"
        else:
            line, problem = data.count(b"\n", 0, error.position) + 1, "this is not UTF-8 text"
        raise DocumentError(f"{problem}; save the file as plain UTF-8", line) from None
    return re.sub(r"\r+\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")


def _tidy_json(text: str) -> str:
    """Remove tabs and `//` comments from JSON, which makes it valid YAML."""
    if not re.match(r"(?:\s++|//[^\n]*+)*+\{", text):
        return text
    string_or_comment = r'("(?:\\.|[^"\\\n])*+")|(?<![^\s,{\[])//[^\n]*'
    return re.sub(string_or_comment, lambda found: found[1] or "", text).replace("\t", " ")


def _without_tabs(text: str) -> str:
    """Replace tabs, which PyYAML rejects, by spaces. A tab in indentation is ambiguous."""
    for number, line in enumerate(text.split("\n"), 1):
        content = line.lstrip(" \t")
        if content[:1] not in ("", "#") and "\t" in line[: -len(content)]:
            raise DocumentError("the line is indented with a tab; use spaces", number)
    return text.replace("\t", " ")


def _check_events(yaml: Any, text: str) -> None:
    """Reject tags and deep nesting first, because composing is recursive."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        line = event.start_mark.line + 1
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING:
            raise DocumentError(f"values are nested more than {MAX_NESTING} deep", line)
        if tag := getattr(event, "tag", None):
            raise DocumentError(f"the tag {tag!r} has no meaning here; remove it", line)


class _Reader:
    def __init__(self, typed: bool, indexed: bool) -> None:
        self.typed, self.indexed = typed, indexed
        self.lines: dict[Keys, int] = {}
        self.count = 0

    def read(self, node: Any, keys: Keys, depth: int) -> object:
        self.count += 1
        if self.count > MAX_DOCUMENT_VALUES:
            _refuse(f"with its aliases it has more than {MAX_DOCUMENT_VALUES:,} values", node, ())
        if depth > MAX_NESTING:
            _refuse(f"aliases nest values more than {MAX_NESTING} deep", node, ())
        if node.id == "sequence":
            items: list[object] = []
            for number, item in enumerate(node.value):
                own = (*keys, str(number)) if self.indexed else keys
                self.lines.setdefault(own, int(item.start_mark.line) + 1)
                items.append(self.read(item, own, depth + 1))
            return items
        if node.id == "mapping":
            return self._table(node, keys, depth)
        return _scalar(node, keys) if self.typed else str(node.value)

    def _table(self, node: Any, keys: Keys, depth: int) -> dict[str, object]:
        table: dict[str, object] = {}
        seen: dict[str, int] = {}
        # What `<<` merges in comes first, so that the table's own keys replace it.
        for key, value in sorted(node.value, key=lambda entry: entry[0].value != "<<"):
            if key.id != "scalar":
                _refuse("a key must be a name", key, keys)
            name, line = str(key.value), int(key.start_mark.line) + 1
            if name in seen:
                _refuse(f"it is given twice, first on line {seen[name]}", key, (*keys, name))
            seen[name] = line
            if name != "<<":
                self.lines[*keys, name] = line
                table[name] = self.read(value, (*keys, name), depth + 1)
                continue
            for other in reversed(value.value) if value.id == "sequence" else [value]:
                if other.id != "mapping":
                    _refuse("<< merges only tables", key, keys)
                merged: Any = self.read(other, keys, depth + 1)
                table |= merged
        return table


def _scalar(node: Any, keys: Keys) -> object:
    text = str(node.value)
    if node.style:
        return text
    if not text:
        _refuse("it has no value; write {} for an empty table, or null for none", node, keys)
    try:
        return typed_value(text)
    except NpucError as error:
        _refuse(str(error), node, keys)


def typed_value(value: object) -> object:
    """Convert the numbers, booleans and nulls in a part of a document that was read as text."""
    if isinstance(value, dict):
        return {key: typed_value(x) for key, x in cast("dict[str, object]", value).items()}
    if isinstance(value, list):
        return list(map(typed_value, cast("list[object]", value)))
    if (text := str(value)).lower() in LITERALS:
        return LITERALS[text.lower()]
    return text if (number := parse_quantity(text)) is None else number


def _refuse(problem: str, node: Any, keys: Keys) -> NoReturn:
    raise DocumentError(problem, node.start_mark.line + 1, keys) from None
