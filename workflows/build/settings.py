"""The jobs of a build file, and each one's settings."""

import os
import re
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, TypeVar, cast

from pydantic import BeforeValidator, Field, PlainValidator

from ...passes.target import load_target
from ...support.errors import NpucError, unknown
from ...support.files import read_file
from ...support.parsing.booleans import parse_bool
from ...support.parsing.documents import WINDOWS_PATH_ADVICE, Document, in_file, read_document
from ...support.parsing.quantities import parse_number
from ...support.parsing.schema import (
    Bool,
    Schema,
    SchemaError,
    Text,
    between,
    is_null,
    one_of,
    parsed,
    validate,
)
from ...support.parsing.values import InvalidValue
from ...support.plugins import GROUPS
from ...support.text import shorten
from .log import LEVELS, BuildError, Code, JobLog
from .variants import SUFFIXES, SWEEPS

FORMATS = ("just_labels", "last_layer_vector", "edge_impulse_labels", "custom")
_NO_EFFECT = (
    "constants_location",
    "cpu_op_codes_list",
    "generate_sim_env_hdrs",
    "get_histogram_plot",
    "no_striping",
)
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def resolve_path(written: str, workspace: Path) -> Path:
    """Relative to the workspace. A path with backslashes is read as on Windows, if need be."""
    if "\0" in written or len(written) > 1024:
        raise NpucError("it is not a path")
    path = workspace / written
    if not written.isprintable() and not os.path.exists(path):
        raise NpucError(f"{shorten(written, 80)!r} has a control character; {WINDOWS_PATH_ADVICE}")
    if "\\" not in written or os.path.exists(path):
        return path
    windows = PureWindowsPath(written)
    # A drive means nothing here, but the end of such a path often lies in the workspace.
    tails = range(1, len(windows.parts)) if windows.anchor else (0,)
    paths = [workspace.joinpath(*windows.parts[start:]) for start in tails]
    return next(filter(os.path.exists, paths), path if windows.anchor else paths[0])


def _is_empty(value: object) -> bool:
    return is_null(value) or value == [] or (isinstance(value, str) and value.lower() == "none")


def _as_list(value: Any) -> Any:
    """From one value, a list, or a set as in `{a, b}`."""
    if isinstance(value, dict) and all(map(_is_empty, cast("Any", value).values())):
        return list(cast("Any", value))
    return cast("Any", value if isinstance(value, list) else [value])


def _function_name(text: str) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise NpucError(f"it must be module.function, not {shorten(text, 40)!r}")
    return text


def _margin(text: str) -> float:
    """A whole number is a percentage, and a decimal is a fraction."""
    match = re.fullmatch(r"\+?(\d{1,3})|(\d{1,3}(?:\.\d*)?) ?%", text)
    if match and (percent := float(match[1] or match[2])) <= 100:
        return percent / 100
    with suppress(NpucError):
        return parse_number(text, 0.0, 1.0)
    forms = "a whole percentage up to 100, or a decimal fraction up to 1.0"
    raise NpucError(f"it must be {forms}, not {shorten(text, 40)!r}")


def _index_ranges(value: object) -> tuple[range, ...] | None:
    """None stands for all. A range includes its end."""
    found: list[range] = []
    for item in (part.strip() for entry in _as_list(value) for part in str(entry).split(",")):
        if item.lower() == "all":
            return None
        match = re.fullmatch(r"(\d{1,12})(?:\s*[-\N{EN DASH}]\s*(\d{1,12}))?", item)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise SchemaError(f"{shorten(item, 40)!r} is not all, an index, or a range such as 2-6")
        found.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(found)


def _header_target(name: str) -> str:
    if not load_target(name).c_headers:
        raise NpucError(f"{name} has no C headers; use `npuc compile` for it")
    return name


def _default_target() -> str:
    """npuc's own target with C headers. Installing a plugin does not change it."""
    own = distribution("npuc").entry_points.select(group=GROUPS["target"]).names
    return next(name for name in sorted(own) if load_target(name).c_headers)


def _sweep(value: object) -> object:
    return value if (on := parse_bool(value)) is None else str(on)


T = TypeVar("T")
_Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
_Path = Annotated[Path | None, parsed(resolve_path, with_context=True)]
_Count = Annotated[int, between(0, 1 << 62)]
_Function = Annotated[str, parsed(_function_name)]
_Placement = one_of(*SUFFIXES["psum_buffer_placement"], dedicated_buffer="dedicated_memory")


class _JobKeys(Schema):
    """docs/build.md describes them."""

    model_name: Text = ""
    target_npu: Annotated[str, parsed(_header_target)] = Field(default_factory=_default_target)
    tflite_model: _Path = None
    float_model: _Path = None
    signature: Text | None = None
    train_data: _Path = None
    test_data: _Path = None
    test_labels: _Path = None
    test_labels_format: Annotated[str, one_of(*FORMATS)] = "just_labels"
    classification_labels: tuple[str, ...] = ()
    test_vectors: Annotated[tuple[Any, ...] | None, PlainValidator(_index_ranges)] = None
    header_file_test_vector_cnt: _Count = 0
    interlayer_buffer_size: _Count = 125_000
    psum_buffer_size: _Count = 0
    op_radix: Annotated[int, between(-(1 << 62), 1 << 62)] = 0
    precision_threshold: Annotated[float, between(0.0, 1.0)] = 0.0
    precision_margin: Annotated[float, parsed(_margin)] = 0.0
    reshape_input: Bool = False
    log_level: Annotated[str, one_of(*LEVELS, warning="warn")] = "info"
    user_handle_test_labels: _Function = ""
    user_handle_accuracy_results: _Function = ""
    get_quantized_data: Bool = False
    perform_bit_comparison: Bool = True
    run_all_variants: Annotated[str, one_of(*SWEEPS), BeforeValidator(_sweep)] = "false"
    memory_limit: _Count | None = None
    conv2d_setting: _Several[Annotated[str, one_of(*SUFFIXES["conv2d_setting"])]] = ()
    psum_buffer_placement: _Several[Annotated[str, _Placement]] = ()
    skip_softmax_op: _Several[Bool] = ()
    normalize_scaleshift: _Several[Bool] = ()
    transpose_kernel: _Several[Bool] = ()
    disable_op_quantization: _Several[Bool] = ()
    optimize_for: _Several[Annotated[str, one_of(*SUFFIXES["optimize_for"])]] = ()


class Settings(_JobKeys):
    workspace: Path
    written: dict[str, Any]
    """Every key that has a value, in lower case. A handler may read keys of the user's own."""

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The values of each variant key that the job sets or sweeps."""
        given = {key: list(dict.fromkeys(getattr(self, key))) for key in SUFFIXES}
        swept = {key: list(SUFFIXES[key]) for key in SWEEPS[self.run_all_variants]}
        return {key: values for key, values in (given | swept).items() if values}


def read_jobs(path: Path) -> Document:
    """The document's value is a table of jobs by name."""
    with in_file(path):
        document = read_document(read_file(path), typed=False)
    table = cast("dict[str, object]", value) if isinstance(value := document.value, dict) else {}
    jobs = {name: job for name, job in table.items() if name.lower() != "default_values"}
    if not jobs or any(name.lower() in _JobKeys.model_fields for name in jobs):
        raise NpucError(
            f"{path}: it must be a table of jobs, each a name with its settings below it"
        )
    return Document(jobs, document.lines)


def read_settings(path: Path, document: Document, job: str, log: JobLog) -> Settings:
    table = cast("dict[str, Any]", document.value)[job]
    if not isinstance(table, dict):
        place = f"{path}:{document.line_of((job,))}"
        raise BuildError(Code.SETTING, f"{place}: the job has no settings")
    known, given, places = _JobKeys.model_fields, dict[str, Any](), dict[str, str]()
    for written, value in cast("dict[str, object]", table).items():
        key = written.lower().replace("conv2d_settings", "conv2d_setting")
        place = f"{path}:{document.line_of((job, written))}: {written}"
        if key in given:
            log.add("warn", f"{place}: the job sets {key} twice, and this value counts")
        given[key], places[key] = value, place
        if key in _NO_EFFECT:
            log.add("warn", f"{key} has no effect in npuc")
        elif key not in known:
            log.add("warn", f"{place}: ignored: {unknown('key', key, [*known, *_NO_EFFECT])}")
    given = {key: value for key, value in given.items() if not _is_empty(value)}
    try:
        keys = validate(_JobKeys, {key: x for key, x in given.items() if key in known}, path.parent)
    except InvalidValue as error:
        code = Code.LABELS_FORMAT if error.keys[0] == "test_labels_format" else Code.SETTING
        raise BuildError(code, f"{places[error.keys[0]]}: {error}") from None
    log.level, model = keys.log_level, keys.tflite_model or keys.float_model
    name = keys.model_name or re.sub(r"(?a)^(?=\d)|\W", "_", model.stem if model else "_")
    if not _IDENTIFIER.fullmatch(name):
        rule = "up to 64 letters, digits and underscores, with no digit first"
        place = places.get("model_name", f"{path}: model_name")
        raise BuildError(Code.SETTING, f"{place}: {name[:80]!r} must be {rule}")
    written = {key: _for_handler(value) for key, value in given.items()}
    derived: dict[str, Any] = {"model_name": name, "workspace": path.parent, "written": written}
    return Settings.model_construct(**vars(keys) | derived)


def _for_handler(value: Any) -> Any:
    """Convert numbers, `true` and `false`. No text is an error, as the key may be the user's."""
    if isinstance(value, list):
        return list(map(_for_handler, cast("list[Any]", value)))
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return parse_bool(value)
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value
