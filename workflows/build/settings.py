"""The jobs of a build file, and each one's settings."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, cast

from ...support.errors import NpucError, unknown
from ...support.files import read_file
from ...support.parsing.documents import Document, DocumentError, read_document
from . import values
from .journal import LEVELS, BuildError, Code, Journal
from .variants import AXES, SWEEPS

FORMATS = ("just_labels", "last_layer_vector", "edge_impulse_labels", "custom")
_NO_EFFECT = (
    "constants_location",
    "cpu_op_codes_list",
    "generate_sim_env_hdrs",
    "get_histogram_plot",
    "no_striping",
)
_PATHS = ("tflite_model", "float_model", "train_data", "test_data", "test_labels")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def _key(read: Callable[[object], object], default: Any = None) -> Any:
    return field(default=default, metadata={"read": read})


@dataclass(frozen=True)
class Settings:
    """docs/build.md describes the keys."""

    workspace: Path
    axes: dict[str, list[Any]]
    """The values of each variant key."""
    written: dict[str, Any]
    """Every key that has a value, in lower case. A handler may read keys of the user's own."""
    model_name: str = _key(values.text, "")
    tflite_model: Path | None = _key(values.text)
    float_model: Path | None = _key(values.text)
    signature: str | None = _key(values.text)
    train_data: Path | None = _key(values.text)
    test_data: Path | None = _key(values.text)
    test_labels: Path | None = _key(values.text)
    test_labels_format: str = _key(values.choice(*FORMATS), "just_labels")
    classification_labels: tuple[str, ...] = _key(values.texts, ())
    test_vectors: tuple[range, ...] | None = _key(values.ranges)
    header_file_test_vector_cnt: int = _key(values.count, 0)
    interlayer_buffer_size: int = _key(values.count, 125_000)
    psum_buffer_size: int = _key(values.count, 0)
    op_radix: int = _key(values.integer, 0)
    precision_threshold: float = _key(values.share, 0.0)
    precision_margin: float = _key(values.margin, 0.0)
    reshape_input: bool = _key(values.truth, False)
    log_level: str = _key(values.choice(*LEVELS, warning="warn"), "info")
    user_handle_test_labels: str = _key(values.function, "")
    user_handle_accuracy_results: str = _key(values.function, "")
    get_quantized_data: bool = _key(values.truth, False)
    perform_bit_comparison: bool = _key(values.truth, True)
    run_all_variants: str = _key(values.choice(*SWEEPS, yes="true", no="false"), "false")
    memory_limit: int | None = _key(values.count)


_READERS = {item.name: item.metadata["read"] for item in fields(Settings) if item.metadata}


def read_jobs(path: Path) -> Document:
    """Its value is a table of jobs by name."""
    try:
        document = read_document(read_file(path), typed=False)
    except DocumentError as error:
        advice = f"; {values.QUOTING}" * ("escape" in str(error))
        raise NpucError(f"{path}:{error.line}: {error}{advice}") from None
    value = document.value
    table = cast("dict[str, object]", value) if isinstance(value, dict) else {}
    jobs = {name: job for name, job in table.items() if name.lower() != "default_values"}
    if not jobs or any(name.lower() in _READERS for name in jobs):
        raise NpucError(
            f"{path}: it must be a table of jobs, each a name with its settings below it"
        )
    return Document(jobs, document.lines)


def read_settings(path: Path, document: Document, job: str, journal: Journal) -> Settings:
    table = cast("dict[str, object]", document.value)[job]
    if not isinstance(table, dict):
        raise BuildError(
            Code.SETTING, f"{path}:{document.line_of((job,))}: the job has no settings"
        )
    given: dict[str, Any] = {}
    axes: dict[str, list[Any]] = {}
    present: dict[str, Any] = {}
    for written, value in cast("dict[str, object]", table).items():
        key = written.lower().replace("conv2d_settings", "conv2d_setting")
        place = f"{path}:{document.line_of((job, written))}: {written}"
        present[key] = value
        try:
            if key in _NO_EFFECT:
                journal.note("warn", f"{key} has no effect in npuc")
            elif key not in _READERS and key not in AXES:
                problem = unknown("key", key, [*_READERS, *AXES, *_NO_EFFECT])
                journal.note("warn", f"{place}: ignored: {problem}")
            elif values.is_empty(value) or value == []:
                given.pop(key, None)
                axes.pop(key, None)
            elif key in AXES:
                axes[key] = list(dict.fromkeys(map(AXES[key].read, values.listed(value))))
            else:
                read = _READERS[key](value)
                given[key] = values.located(path.parent, read) if key in _PATHS else read
        except NpucError as error:
            code = Code.LABELS_FORMAT if key == "test_labels_format" else Code.SETTING
            raise BuildError(code, f"{place}: {error}") from None
    journal.level = given.get("log_level", journal.level)
    for key in SWEEPS[given.get("run_all_variants", "false")]:
        axes[key] = list(AXES[key].suffixes)
    model = given.get("tflite_model") or given.get("float_model")
    name = given.setdefault(
        "model_name", re.sub(r"^(?=\d)|\W", "_", model.stem, flags=re.ASCII) if model else "_"
    )
    if not _IDENTIFIER.fullmatch(name):
        rule = "up to 64 letters, digits and underscores, with no digit first"
        raise BuildError(Code.SETTING, f"{path}: model_name {name[:80]!r} must be {rule}")
    return Settings(path.parent, axes, _typed(present), **given)


def _typed(table: dict[str, Any]) -> dict[str, Any]:
    """With numbers and truth values as a YAML reader would give them."""

    def typed(value: Any) -> Any:
        if isinstance(value, list):
            return [typed(x) for x in cast("list[Any]", value)]
        if isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        for kind in (int, float) if isinstance(value, str) else ():
            with suppress(ValueError):
                return kind(value)
        return value

    return {key: typed(x) for key, x in table.items() if not values.is_empty(x) and x != []}
