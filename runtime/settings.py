"""What a caller may set: `compiler_config` with the Warboy SDK's keys, counts and a log level."""

import logging
import operator
import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..support.errors import NpucError, NpucWarning, error_context
from ..support.files import PathLike, read_file
from ..support.parsing.documents import in_file, read_document
from ..support.parsing.values import convert
from .errors import InvalidCompilerConfig, InvalidSessionOption

MAX_WORKERS = 1024
MAX_QUEUE = 1 << 24

_WITHOUT_EFFECT = {
    "use_program_loading": bool,  # Every program that needs it is loaded in parts.
    "keep_unsignedness": bool,
    "remove_lower": bool,
    "remove_unlower": bool,
    "split_unit": int,
}


class Config(NamedTuple):
    options: dict[str, Any]
    """Options of `compile`."""
    permutations: tuple[tuple[int, ...], ...]


def read_config(config: Mapping[str, Any] | None, batch_size: int | None) -> Config:
    try:
        with error_context("compiler_config"):
            options: dict[str, Any] = convert(dict[str, object], {} if config is None else config)

            def take(key: str, kind: Any, default: Any = None) -> Any:
                with error_context(key):
                    return convert(kind, options.pop(key)) if key in options else default

            for key, kind in _WITHOUT_EFFECT.items():
                if kind is bool and type(options.get(key)) is int:  # The SDK refuses 0 and 1.
                    raise NpucError(f"{key}: it must be True or False, not {options[key]}")
                if take(key, kind) and key.startswith("remove_"):
                    message = f"{key} has no effect: arrays keep the source model's layout"
                    warnings.warn(message, NpucWarning, stacklevel=2)
            if take("allow_precision_error", bool):
                options["allow_inexact"] = True
            if "config" in options:
                from ..compiler.options import with_config

                options = with_config(options)
            permutations = take("permute_input", tuple[tuple[int, ...], ...], ())
    except NpucError as error:
        raise InvalidCompilerConfig(str(error)) from None
    if batch_size is not None:
        batch_size = positive("batch_size", batch_size, 1, 1 << 62)
        if options.get("batch_size") not in (None, batch_size):
            raise InvalidSessionOption("batch_size differs from that in compiler_config")
        if batch_size > 1:
            options["batch_size"] = batch_size
    return Config(options, permutations)


def read_config_file(path: PathLike) -> dict[str, Any]:
    """A YAML or JSON table, alone or under the key `compiler_config`, or a file for `--config`."""
    with in_file(path, InvalidCompilerConfig):
        table: Any = read_document(read_file(path)).value
    with error_context(str(path)):
        table = convert(dict[str, object], {} if table is None else table)
        if "version" in table or isinstance(table.get("passes"), list):
            return {"config": path}
        nested = table.keys() == {"compiler_config"}
        return convert(dict[str, object], table["compiler_config"]) if nested else table


def positive(name: str, value: Any, default: int, most: int) -> int:
    if value is None:
        return default
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= most:
        limit = f"from 1 to {most:,}" if most < 1 << 32 else "above 0"
        raise InvalidSessionOption(f"{name} is {value!r}; it must be a whole number {limit}")
    return operator.index(value)


def batch_sizes(most: int) -> list[int]:
    """1, 2, 4 and so on, and `most` itself."""
    return sorted({most, *(1 << n for n in range(most.bit_length()))})


def apply_log_level() -> None:
    level, log = os.environ.get("FURIOSA_LOG_LEVEL", "").strip().upper(), logging.getLogger("npuc")
    if level in ("INFO", "DEBUG", "TRACE"):
        log.setLevel(logging.INFO)
        if not log.hasHandlers():
            log.addHandler(logging.StreamHandler())
    elif level in ("ERROR", "OFF"):
        warnings.simplefilter("ignore", NpucWarning)
    elif level not in ("", "WARN", "WARNING"):
        problem = f"FURIOSA_LOG_LEVEL is {level!r}; it must be INFO, WARN, ERROR or OFF"
        raise InvalidSessionOption(problem)
