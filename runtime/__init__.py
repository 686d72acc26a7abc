"""Running programs on simulated devices, with asyncio. `npuc.runtime.sync` is the blocking twin.

Running an ENF imports no part of the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ..simulator import Fault
from ..support.errors import NpucError
from .errors import (
    CompilationFailed,
    DeviceBusy,
    FuriosaRuntimeError,
    FuriosaRuntimeWarning,
    IncompatibleModel,
    InvalidCompilerConfig,
    InvalidInput,
    InvalidSessionOption,
    QueueWaitTimeout,
    SessionClosed,
    SessionTerminated,
    TensorNameNotFound,
)
from .model import Axis, DataType, Model, TensorDesc
from .on_chip import estimate

if TYPE_CHECKING:
    from .asynchronous import Receiver, Runner, Runtime, Submitter, create_queue, create_runner

__all__ = [
    "Axis",
    "CompilationFailed",
    "DataType",
    "DeviceBusy",
    "Fault",
    "FuriosaRuntimeError",
    "FuriosaRuntimeWarning",
    "IncompatibleModel",
    "InvalidCompilerConfig",
    "InvalidInput",
    "InvalidSessionOption",
    "Model",
    "NpucError",
    "QueueWaitTimeout",
    "Receiver",
    "Runner",
    "Runtime",
    "SessionClosed",
    "SessionTerminated",
    "Submitter",
    "TensorDesc",
    "TensorNameNotFound",
    "create_queue",
    "create_runner",
    "estimate",
    "full_version",
]


def full_version() -> str:
    from importlib.metadata import version

    return f"npuc {version('npuc')} (simulated devices)"


def __getattr__(name: str) -> object:
    """The commands should not pay for importing asyncio."""
    if name in __all__:
        return getattr(import_module(".asynchronous", __name__), name)
    if name in ("profiler", "session", "sync", "tensor"):
        return import_module(f".{name}", __name__)
    if name == "__version__":
        return full_version().split()[1]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
