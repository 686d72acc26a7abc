"""Why a request is refused, with the status that each protocol gives it."""

from ..support.errors import NpucError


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


class TooLarge(RequestError):
    http, grpc = 413, "RESOURCE_EXHAUSTED"


class QueueFull(RequestError):
    http, grpc = 429, "RESOURCE_EXHAUSTED"


class Cancelled(RequestError):
    http, grpc = 499, "CANCELLED"


class Unavailable(RequestError):
    http, grpc = 503, "UNAVAILABLE"


def statuses(error: NpucError) -> tuple[int, str]:
    """The HTTP and gRPC statuses. A model's error counts as a bad request, as in the protocol."""
    kind = error if isinstance(error, RequestError) else RequestError
    return kind.http, kind.grpc
