"""Running programs on the simulator. Running an ENF imports no part of the compiler."""

from ..simulator import Fault
from ..support.errors import NpucError
from .errors import InvalidInput, SessionClosed

__all__ = ["Fault", "InvalidInput", "NpucError", "SessionClosed"]
