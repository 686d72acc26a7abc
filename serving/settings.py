"""What a server serves and how, from the vendor's two kinds of YAML file."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..compiler import Options
from ..runtime.settings import MAX_WORKERS, read_config
from ..support.errors import NpucError, NpucWarning
from ..support.limits import MAX_BATCH
from .tables import Table, number, opened, overridden, switch

DEFAULT_VERSION = "default"
_MODEL_KEYS = (
    "name model path version platform npu_device batch_size worker_num compiler_config "
    "max_batch_delay_ms"
)
_FILE_OPTIONS = ("config", "machine_file")


@dataclass(frozen=True)
class ModelSettings:
    name: str
    path: Path
    version: str = DEFAULT_VERSION
    platform: str = "npuc"
    npu_device: str | None = None
    batch_size: int | None = None
    worker_num: int | None = None
    max_batch_delay_ms: float = 0.0
    compiler_config: dict[str, Any] = field(default_factory=dict[str, Any])
    option_files: tuple[Path, ...] = ()
    """Those that its own `compiler_config` names."""
    confined: bool = False
    """Whether it was found in the repository, in which its files must then lie."""
    fault: str = ""
    """Why it can never load, if it stands for a list of models that cannot be read."""

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.option_files]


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
    """These two follow HTTP's unless they are set."""
    device: str | None = None
    """For the models that name none."""
    max_body: int = 64 << 20
    max_queue: int = 1024
    drain_seconds: float = 25.0
    token: str | None = field(default=None, repr=False)


def path_segment(text: str) -> str:
    if not re.fullmatch(r"[^/\\]{1,200}", text) or not text.isprintable() or not text.strip("."):
        raise NpucError(f"{text!r} cannot be part of a URL's path")
    return text


def _beside(file: Path, written: str, or_here: bool) -> Path:
    """The vendor's paths start from the working folder, which is tried second."""
    if "\0" in written:
        raise NpucError("it is not a path")
    here = Path(written.replace("\\", "/")).expanduser()
    there = file.parent / here
    if not or_here or not here.exists():
        return there
    if there.exists() and not there.samefile(here):
        raise NpucError(f"it could be {there} or ./{here}; write the whole path")
    return here


def read_models(file: Path, or_here: bool = True) -> list[ModelSettings]:
    with opened(file, "model_config_list") as top:
        if not (entries := top.tables("model_config_list", _MODEL_KEYS)):
            raise top.fault("model_config_list", "it lists no model")
        models: dict[tuple[str, str], ModelSettings] = {}
        for entry in entries:
            model = _model(entry, file, or_here)
            if models.setdefault((model.name, model.version), model) is not model:
                raise entry.fault("name", f"version {model.version} of it is listed twice")
        return list(models.values())


def _model(entry: Table, file: Path, or_here: bool) -> ModelSettings:
    def located(written: object) -> Path:
        return _beside(file, str(written), or_here)

    def checked(config: dict[str, Any]) -> dict[str, Any]:
        config |= {key: str(located(config[key])) for key in _FILE_OPTIONS if key in config}
        with warnings.catch_warnings(action="ignore"):  # Loading gives them.
            Options.checked(
                read_config({k: x for k, x in config.items() if k != "config"}, None)[0]
            )
        return config

    name = entry.get("name", path_segment)
    paths = list(filter(None, (entry.get(key, located) for key in ("model", "path"))))
    if name is None or len(paths) != 1:
        raise entry.fault("model" if name else "name", "each entry needs a name and one model")
    return ModelSettings(
        name,
        paths[0],
        entry.get("version", path_segment) or DEFAULT_VERSION,
        entry.get("platform", str) or ModelSettings.platform,
        entry.get("npu_device", str),
        entry.get("batch_size", number(1, MAX_BATCH)),
        entry.get("worker_num", number(1, MAX_WORKERS)),
        entry.get("max_batch_delay_ms", number(0, 10_000, whole=False)) or 0.0,
        config := entry.typed("compiler_config", checked),
        tuple(Path(config[key]) for key in _FILE_OPTIONS if key in config),
    )


def read_server(file: Path) -> ServerSettings:
    keys = "server_name server_version intial_model_autoload initial_model_autoload "
    keys += "file_registry_config rest_server_config grpc_server_config"
    with opened(file, keys) as top:
        registry = top.table("file_registry_config", "repository_root")
        autoload = [top.get(f"{x}_model_autoload", switch) for x in ("intial", "initial")]
        given: dict[str, Any] = {
            "name": top.get("server_name", str),
            "version": top.get("server_version", str),
            "autoload": False not in autoload,
            "repository": registry.get("repository_root", lambda text: _beside(file, text, True)),
        }
        for key, protocol in (("rest_server_config", "http"), ("grpc_server_config", "grpc")):
            table = top.table(key, "host port workers")
            given[f"{protocol}_host"] = table.get("host", str)
            given[f"{protocol}_port"] = table.get("port", number(0, 65535))
            if (table.get("workers", number(1, MAX_WORKERS)) or 1) > 1:
                message = f"{file}: {key}.workers has no effect, as a server is one process"
                warnings.warn(message, NpucWarning, stacklevel=2)
    return overridden(ServerSettings(), given)
