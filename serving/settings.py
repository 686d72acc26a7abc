"""The settings of a server and of its models, and the vendor's two YAML files that hold them."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, Field, ValidationInfo, field_validator

from ..compiler import Options
from ..runtime.settings import MAX_WORKERS, read_config
from ..support.errors import NpucError, NpucWarning
from ..support.limits import MAX_BATCH
from ..support.parsing.documents import typed_value
from ..support.parsing.schema import (
    Bool,
    FileVersion,
    Schema,
    SchemaError,
    Text,
    between,
    parsed,
    read_yaml,
)

DEFAULT_VERSION = "default"
MAX_BATCH_DELAY_MS = 10_000.0
_FILE_OPTIONS = ("config", "machine_file")


def path_segment(text: str) -> str:
    if not re.fullmatch(r"[^/\\]{1,200}", text) or not text.isprintable() or not text.strip("."):
        raise NpucError(f"{text!r} cannot be part of a URL's path")
    return text


def _resolve_path(file: Path, try_working_folder: bool, written: str) -> Path:
    """A path is relative to the file. In the vendor's files it is to the working folder."""
    if "\0" in written:
        raise NpucError("it is not a path")
    here = Path(written.replace("\\", "/")).expanduser()
    there = file.parent / here
    if not try_working_folder or not here.exists():
        return there
    if there.exists() and not there.samefile(here):
        raise NpucError(f"it could be {there} or ./{here}; write the whole path")
    return here


def _resolved(text: str, resolve: Callable[[str], Path]) -> Path:
    return resolve(text)


_Path = Annotated[Path, parsed(_resolved, with_context=True)]
_Segment = Annotated[str, parsed(path_segment)]


class _ModelEntry(Schema):
    name: _Segment
    path: _Path = Field(validation_alias=AliasChoices("model", "path"))
    version: _Segment = DEFAULT_VERSION
    platform: Text = "npuc"
    npu_device: Text | None = None
    batch_size: Annotated[int | None, between(1, MAX_BATCH)] = None
    worker_num: Annotated[int | None, between(1, MAX_WORKERS)] = None
    max_batch_delay_ms: Annotated[float, between(0.0, MAX_BATCH_DELAY_MS)] = 0.0
    compiler_config: dict[str, Any] = Field(default_factory=dict[str, Any])

    @field_validator("compiler_config")
    @classmethod
    def _check_options(cls, table: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        resolve: Any = info.context
        try:
            config = {key: typed_value(value) for key, value in table.items()}
            config |= {x: str(resolve(str(config[x]))) for x in _FILE_OPTIONS if x in config}
            own = {key: value for key, value in config.items() if key != "config"}
            with warnings.catch_warnings(action="ignore"):  # Loading the model gives them.
                Options.checked(read_config(own, None).options)
        except NpucError as error:
            raise SchemaError(str(error)) from None
        return config


class ModelSettings(_ModelEntry):
    """An entry of a list of models, with what the server knows about its origin."""

    confined: bool = False
    """Whether it was found in the repository. Its files must then lie there too."""
    error: str = ""
    """Why it cannot load, if the file that holds its settings cannot be read."""

    @property
    def files(self) -> list[Path]:
        config = self.compiler_config
        return [self.path, *(Path(config[key]) for key in _FILE_OPTIONS if key in config)]


class _ModelFile(Schema):
    version: FileVersion = 1
    model_config_list: list[_ModelEntry] = Field(min_length=1)

    @field_validator("model_config_list")
    @classmethod
    def _check_unique(cls, entries: list[_ModelEntry]) -> list[_ModelEntry]:
        first: dict[tuple[str, str], int] = {}
        for number, entry in enumerate(entries):
            if first.setdefault((entry.name, entry.version), number) != number:
                problem = f"version {entry.version} of it is listed twice"
                raise SchemaError(problem, str(number), "name")
        return entries


def read_models(file: Path, try_working_folder: bool = True) -> list[ModelSettings]:
    content = read_yaml(_ModelFile, file, partial(_resolve_path, file, try_working_folder))
    return [ModelSettings.model_construct(**vars(entry)) for entry in content.model_config_list]


@dataclass(frozen=True)
class ServerSettings:
    name: str = "npuc"
    version: str | None = None
    autoload: bool = True
    repository: Path | None = None
    http_host: str = "127.0.0.1"
    http_port: int = 8080
    grpc_host: str | None = None
    grpc_port: int | None = None
    """By default gRPC uses HTTP's host, and the port after HTTP's."""
    device: str | None = None
    """For the models that name no device."""
    max_body: int = 64 << 20
    max_in_flight: int = 256 << 20
    body_seconds: float = 60.0
    max_queue: int = 1024
    drain_seconds: float = 25.0
    token: str | None = field(default=None, repr=False)


class _Endpoint(Schema):
    host: Text | None = None
    port: Annotated[int | None, between(0, 65535)] = None
    workers: Annotated[int, between(1, MAX_WORKERS)] = 1


class _Registry(Schema):
    repository_root: _Path | None = None


class _ServerFile(Schema):
    version: FileVersion = 1
    server_name: Text = ServerSettings.name
    server_version: Text | None = None
    intial_model_autoload: Bool = True  # The vendor's spelling.
    initial_model_autoload: Bool = True
    file_registry_config: _Registry = _Registry()
    rest_server_config: _Endpoint = _Endpoint()
    grpc_server_config: _Endpoint = _Endpoint()


def read_server(file: Path) -> ServerSettings:
    content = read_yaml(_ServerFile, file, partial(_resolve_path, file, True))
    rest, grpc = content.rest_server_config, content.grpc_server_config
    for key, endpoint in (("rest_server_config", rest), ("grpc_server_config", grpc)):
        if endpoint.workers > 1:
            message = f"{file}: {key}.workers has no effect, as a server is one process"
            warnings.warn(message, NpucWarning, stacklevel=2)
    return ServerSettings(
        name=content.server_name,
        version=content.server_version,
        autoload=content.intial_model_autoload and content.initial_model_autoload,
        repository=content.file_registry_config.repository_root,
        http_host=rest.host or ServerSettings.http_host,
        http_port=ServerSettings.http_port if rest.port is None else rest.port,
        grpc_host=grpc.host,
        grpc_port=grpc.port,
    )
