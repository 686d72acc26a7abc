"""Pydantic schemas for build and server files, with errors that name the key and its line.

Scalars reach a schema as text, so that the version `1.10` and the label `010` stay as written.
Importing pydantic is slow, so compiling a model and running an ENF must not import this module.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from ..errors import NpucError, unknown
from ..files import read_file
from ..text import shorten
from .booleans import parse_bool
from .documents import DocumentError, in_file, read_document
from .quantities import parse_number
from .values import InvalidValue

_NULLS = ("", "~", "null")
_ONE_VALUE = "it must be one value, not a list or a table"
_MESSAGES = {
    "missing": "it is missing",
    "extra_forbidden": "another key sets it too; keep one",
    "string_type": _ONE_VALUE,
    "too_short": "it is empty",
    **dict.fromkeys(("dict_type", "model_type"), "it must be a table of keys"),
    **dict.fromkeys(
        ("list_type", "tuple_type"), "it must be a list: [a, b], or with a dash before each entry"
    ),
}
"""By pydantic's type of error."""


class SchemaError(InvalidValue, ValueError):
    """What a validator raises. Pydantic adds the location only to a `ValueError`."""


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in _NULLS)


class Schema(BaseModel):
    """A table of keys. A key with no value takes its default, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return {} if is_null(table) else table
        known: list[str] = []
        for name, field in cls.model_fields.items():
            alias = field.validation_alias or name
            known += map(str, alias.choices if isinstance(alias, AliasChoices) else [alias])
        for key in (given := cast("dict[str, Any]", table)):
            if key not in known:
                raise SchemaError(unknown("key", key, known), key)
        return {key: value for key, value in given.items() if not is_null(value)}


def parsed(parse: Callable[..., object], with_context: bool = False) -> PlainValidator:
    """A validator for one scalar. `parse` takes its text, and raises `NpucError` if it is bad."""

    def validator(value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str):
            raise SchemaError(_ONE_VALUE)
        try:
            return parse(value.strip(), info.context) if with_context else parse(value.strip())
        except NpucError as error:
            raise SchemaError(str(error)) from None

    return PlainValidator(validator)


def between(least: float, most: float) -> PlainValidator:
    """A number within these bounds. It must be whole if they are integers."""
    return parsed(partial(parse_number, least=least, most=most))


def one_of(*words: str, **synonyms: str) -> PlainValidator:
    def parse(text: str) -> str:
        if (word := synonyms.get(text.lower(), text.lower())) not in words:
            raise NpucError(unknown("value", shorten(word, 40), words))
        return word

    return parsed(parse)


def _boolean(text: str) -> bool:
    if (value := parse_bool(text)) is None:
        raise NpucError(f"it must be true or false, not {shorten(text, 40)!r}")
    return value


def _file_version(text: str) -> int:
    if text != "1":
        raise NpucError(f"it is {shorten(text, 40)}; this npuc reads 1")
    return 1


Bool = Annotated[bool, parsed(_boolean)]
Text = Annotated[str, parsed(str)]
FileVersion = Annotated[int, parsed(_file_version)]
S = TypeVar("S", bound=Schema)


def validate(schema: type[S], table: object, context: object = None) -> S:
    """Raises `InvalidValue` for the first bad value. Validators get `context`."""
    try:
        return schema.model_validate(table, context=context)
    except ValidationError as errors:
        first = errors.errors()[0]
        keys = tuple(map(str, first["loc"]))
        if isinstance(cause := first.get("ctx", {}).get("error"), SchemaError):
            raise InvalidValue(cause.problem, *keys, *cause.keys) from None
        raise InvalidValue(_MESSAGES.get(first["type"], first["msg"]), *keys) from None


def read_yaml(schema: type[S], path: Path, context: object = None) -> S:
    with in_file(path):
        document = read_document(read_file(path), typed=False, indexed=True)
        try:
            return validate(schema, document.value, context)
        except InvalidValue as error:
            raise DocumentError(error.problem, document.line_of(error.keys), error.keys) from None
