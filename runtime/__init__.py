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
    InvalidInputType,
    InvalidInputValue,
    InvalidSessionOption,
    QueueWaitTimeout,
    SessionClosed,
    SessionTerminated,
    TensorNameNotFound,
)
from .model import Axis, DataType, Model, TensorDesc
from .on_chip import estimate
from .tensor import Tensor, TensorArray
from .version import Version, full_version

if TYPE_CHECKING:
    from .asynchronous import Receiver, Runner, Runtime, Submitter, create_queue, create_runner
    from .devices.context import ModelSource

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
    "InvalidInputType",
    "InvalidInputValue",
    "InvalidSessionOption",
    "Model",
    "ModelSource",
    "NpucError",
    "QueueWaitTimeout",
    "Receiver",
    "Runner",
    "Runtime",
    "SessionClosed",
    "SessionTerminated",
    "Submitter",
    "Tensor",
    "TensorArray",
    "TensorDesc",
    "TensorNameNotFound",
    "create_queue",
    "create_runner",
    "estimate",
    "full_version",
    "is_legacy",
]

is_legacy = False
"""Programs for the SDK ask this to tell its older runtime from the one that npuc follows."""


def __getattr__(name: str) -> object:
    """The commands should not pay for importing asyncio."""
    if name in __all__:
        return getattr(import_module(".asynchronous", __name__), name)
    if name in ("profiler", "session", "sync"):
        return import_module(f".{name}", __name__)
    if name == "__version__":
        return Version.installed()
    if name == "__full_version__":
        return full_version()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
