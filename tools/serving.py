"""`npuc serve` and `npuc k8s`."""

import gc
import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from ..support.errors import NpucError, UsageError
from ..support.files import read_file
from ..support.parsing.quantities import parse_size
from ..support.plugins import load_files
from .entry import new_app, require_extra
from .options import Load, flag, given_flags, takes_compile_flags

T = TypeVar("T")
_LEVELS = {"ERROR": 40, "WARN": 30, "INFO": 20, "DEBUG": 10, "TRACE": 10}
_TOKEN = "NPUC_SERVE_TOKEN"


def _require_extra(extra: str, *modules: str) -> None:
    require_extra(extra, *modules)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # Children only ever exec.
    logging.getLogger("npuc.serve").setLevel(logging.INFO)


def _parsed(name: str, text: str | None, read: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else read(text)
    except NpucError as error:
        raise UsageError(f"{name}: {error}") from None


def _token(file: Path | None) -> str | None:
    """The token is never a flag, which other users could read in the list of processes."""
    text = (
        os.environ.get(_TOKEN) if file is None else read_file(file).decode("utf-8-sig", "replace")
    )
    if text is not None and not ((text := text.strip()).isascii() and text.isprintable() and text):
        raise UsageError(f"{file or _TOKEN}: the token must be one line of ASCII")
    return text


@takes_compile_flags
def serve(
    options: dict[str, Any],
    model_path: Path | None = flag("FILE", "Serve this model or compiled program."),
    model_name: str | None = flag("NAME", "The name to serve it under.", show_default="the file's"),
    model_version: str | None = flag("TEXT", "The version to serve it as.", show_default="default"),
    model_config: Path | None = flag("FILE", "Serve the models in this YAML."),
    model_repository: Path | None = flag("FOLDER", "Serve the models in this folder."),
    server_config: Path | None = flag("FILE", "Server settings as YAML. Flags override them."),
    host: str | None = flag("ADDRESS", "The address to listen on.", show_default="127.0.0.1"),
    http_port: int | None = flag(
        "PORT", "The port for REST. 0 takes any free one.", show_default="8080", min=0, max=65535
    ),
    grpc_port: int | None = flag(
        "PORT", "The port for gRPC.", show_default="HTTP's plus 1", min=0, max=65535
    ),
    device: str | None = flag("DEVICES", "The devices for models that name none."),
    token_file: Path | None = flag("FILE", f"Require the token in this file, or in {_TOKEN}."),
    max_body: str = flag("BYTES", "The size limit of a request.", "64MiB"),
    max_in_flight: str | None = flag(
        "BYTES",
        "The size limit of all open requests together.",
        show_default="256MiB, or 4 times --max-body if that is more",
    ),
    body_seconds: float = flag("S", "Time for a request's body to arrive.", 60, min=0.1, max=1e6),
    max_queue: int = flag("N", "The limit on open requests for each model.", 1024, min=1),
    drain_seconds: float = flag("S", "Time for open requests after SIGTERM.", 25, min=0, max=1e6),
    log_level: Literal["ERROR", "WARN", "INFO", "DEBUG", "TRACE"] = flag(
        "", "How much to log. DEBUG includes the compiler's passes.", "INFO", case_sensitive=False
    ),
) -> None:
    """Serve models by KServe's Predict Protocol v2, over REST and gRPC."""
    _require_extra("serve", "fastapi", "uvicorn", "grpc", "prometheus_client")
    import asyncio

    from ..compiler import Options
    from ..serving import server, settings
    from ..serving.discovery import ModelFinder

    logging.getLogger("npuc.serve").setLevel(level := _LEVELS[log_level])
    logging.getLogger("npuc").setLevel(logging.INFO if level < logging.INFO else logging.WARNING)
    logging.getLogger("uvicorn").setLevel(logging.CRITICAL)
    gc.set_threshold(10_000)  # The commands' threshold suits only short processes.
    Options.checked(options)
    if not 1024 <= (size := parse_size("--max-body", max_body)) < 1 << 31:
        raise UsageError("--max-body must be from 1KiB to below 2GiB")
    in_flight = max(settings.ServerSettings.max_in_flight, 4 * size)
    if max_in_flight is not None:
        in_flight = parse_size("--max-in-flight", max_in_flight)
    if in_flight < size:
        raise UsageError(f"--max-in-flight must be at least --max-body, which is {max_body}")
    stored = settings.read_server(server_config) if server_config else settings.ServerSettings()
    flags = given_flags(repository=model_repository, device=device, token=_token(token_file))
    flags |= given_flags(http_host=host, grpc_host=host, http_port=http_port, grpc_port=grpc_port)
    flags |= given_flags(max_body=size, max_in_flight=in_flight, max_queue=max_queue)
    chosen = replace(stored, body_seconds=body_seconds, drain_seconds=drain_seconds, **flags)
    if model_path and model_config:
        raise UsageError("give --model-path or --model-config, not both")
    if not model_path and (model_name or model_version):
        raise UsageError("--model-name and --model-version go with --model-path")
    models = settings.read_models(model_config) if model_config else []
    if model_path:
        name = _parsed("--model-name", model_name or model_path.stem, settings.path_segment)
        version = _parsed("--model-version", model_version, settings.path_segment)
        given = given_flags(name=name, path=model_path, version=version)
        models = [settings.ModelSettings.model_construct(**given)]
    if not models and not chosen.repository:
        raise UsageError("give --model-path, --model-config or --model-repository")
    asyncio.run(server.serve(chosen, ModelFinder(models, chosen.repository, options)))


k8s = new_app()
NodeName = Annotated[str | None, flag("NAME", "This node's name.", ..., envvar="NODE_NAME")]


@k8s.callback()
def _kubernetes() -> None:
    """Simulated NPUs on Kubernetes. NPUC_CARDS sets a node's cards."""


@k8s.command()
def device_plugin(
    default_pe: str | None = flag(
        "Fusion|Single", "Offer fused PEs, or each PE alone.", show_default="Fusion"
    ),
    resource_name: str | None = flag(
        "NAME", "The resource that pods request.", show_default="npuc.sim/npu"
    ),
    disabled_devices: str | None = flag("LIST", "Report these devices as unhealthy."),
    plugin_dir: Path | None = flag("FOLDER", "The folder of the kubelet's socket."),
    socket_name: str | None = flag(
        "NAME", "The plugin's own socket.", show_default="npuc-npu, or one for --resource-name"
    ),
    config_file: Path | None = flag("FILE", "Settings as YAML. Flags override them."),
    interval: float | None = flag(
        "S", "Seconds between readings of that file.", show_default="10", min=0.01
    ),
    node_name: NodeName = None,
    load: Load = None,
) -> None:
    """Offer this node's simulated NPUs to the kubelet."""
    _require_extra("k8s", "grpc")
    from ..serving.k8s import settings
    from ..serving.k8s.device_plugin import DevicePlugin

    load_files(load or ())
    disabled = _parsed("--disabled-devices", disabled_devices or None, settings.exact_devices)
    given = given_flags(
        default_pe=_parsed("--default-pe", default_pe, settings.parse_pe_mode),
        resource_name=_parsed("--resource-name", resource_name, settings.parse_resource_name),
        socket_name=_parsed("--socket-name", socket_name, settings.parse_socket_name),
        disabled_devices=disabled,
        plugin_dir=plugin_dir,
        interval=interval,
    )

    def read() -> settings.PluginSettings:
        stored = config_file and settings.read_plugin(config_file, node_name)
        return (stored or settings.PluginSettings()).model_copy(update=given)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        DevicePlugin(read).run()


@k8s.command()
def label_node(
    node_name: NodeName = None,
    label_prefix: str = flag("DOMAIN", "The prefix, such as beta.furiosa.ai.", "npuc.sim"),
    kubeconfig: Path | None = flag("FILE", "Used outside a pod. By default $KUBECONFIG."),
    remove: bool = flag("--remove", "Remove the labels.", False),
    dry_run: bool = flag("--dry-run", "Only print the labels.", False),
    load: Load = None,
) -> None:
    """Label a node with its simulated NPUs' family, product, count and version, and its machine."""
    from ..serving.k8s.labels import node_labels, patch_labels
    from ..serving.k8s.settings import parse_domain

    load_files(load or ())
    labels = node_labels(str(_parsed("--label-prefix", label_prefix, parse_domain)))
    if not dry_run:
        _require_extra("k8s", "kubernetes")
        if not node_name:
            raise UsageError("give --node-name, or set NODE_NAME")
        patch_labels(node_name, {k: None if remove else x for k, x in labels.items()}, kubeconfig)
    for name, value in labels.items():
        print(f"{name}-" if remove else f"{name}={value}")
