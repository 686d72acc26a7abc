"""Why a request is refused, with the status that each protocol gives it."""

import logging

from ..support.errors import NpucError
from ..support.plugins import describe


class RequestError(NpucError):
    http, grpc = 400, "INVALID_ARGUMENT"


class Unauthenticated(RequestError):
    http, grpc = 401, "UNAUTHENTICATED"


class Forbidden(RequestError):
    http, grpc = 403, "PERMISSION_DENIED"


class NotFound(RequestError):
    http, grpc = 404, "NOT_FOUND"


class NotLoaded(RequestError):
    http, grpc = 400, "FAILED_PRECONDITION"


class TimedOut(RequestError):
    http, grpc = 408, "DEADLINE_EXCEEDED"


class TooLarge(RequestError):
    http, grpc = 413, "RESOURCE_EXHAUSTED"


class QueueFull(RequestError):
    http, grpc = 429, "RESOURCE_EXHAUSTED"


class Cancelled(RequestError):
    http, grpc = 499, "CANCELLED"


class Unavailable(RequestError):
    http, grpc = 503, "UNAVAILABLE"


class ServerFailure(RequestError):
    http, grpc = 500, "INTERNAL"


def as_request_error(error: Exception) -> RequestError:
    """What the client is told. A model's error counts as a bad request, as in the protocol."""
    if isinstance(error, NpucError):
        return error if isinstance(error, RequestError) else RequestError(str(error))
    logging.getLogger("npuc.serve").error("error: %s", describe(error))
    return ServerFailure(f"the server failed: {type(error).__name__}")
