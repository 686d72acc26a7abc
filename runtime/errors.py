"""The runtime's errors, under the names that the Warboy SDK gives them."""

from ..support.errors import InvalidInput as InvalidInput
from ..support.errors import InvalidInputType as InvalidInputType
from ..support.errors import InvalidInputValue as InvalidInputValue
from ..support.errors import NpucError, NpucWarning, UsageError

FuriosaRuntimeError = NpucError
FuriosaRuntimeWarning = NpucWarning


class CompilationFailed(NpucError):
    """The model cannot be read or compiled."""


class IncompatibleModel(NpucError):
    """The program is for another target than the device."""


class InvalidCompilerConfig(UsageError):
    """`compiler_config` has an unknown key or a wrong value."""


class InvalidSessionOption(UsageError, ValueError):
    """A device string, a count or a size is wrong."""


class DeviceBusy(NpucError):
    """Another runtime holds the device."""


class TensorNameNotFound(InvalidInputValue):
    """The model has no input or output of that name."""


class SessionClosed(NpucError):
    """The runner, the queue or their runtime has been closed."""


class SessionTerminated(NpucError):
    """The submitter has been closed, and every answer has been received."""


class QueueWaitTimeout(NpucError, TimeoutError):
    """No answer came in time, or no room for a request."""
