"""The runtime's errors."""

from ..support.errors import NpucError


class InvalidInput(NpucError):
    """The arrays do not match the model's inputs."""


class SessionClosed(NpucError):
    """The runner has been closed."""
