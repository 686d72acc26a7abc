"""The runtime's errors."""

from ..support.errors import NpucError


class SessionClosed(NpucError):
    """The runner has been closed."""
