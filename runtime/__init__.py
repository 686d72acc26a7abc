"""Running programs on the simulator. Running an ENF imports no part of the compiler."""

from ..simulator import Fault
from ..support.errors import InvalidInput, NpucError
from .errors import SessionClosed
from .loading import estimate

__all__ = ["Fault", "InvalidInput", "NpucError", "SessionClosed", "estimate"]
