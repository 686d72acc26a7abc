"""Why a request is refused, with the status that each protocol gives it."""

from ..support.errors import NpucError


class Refused(NpucError):
    http, grpc = 400, "INVALID_ARGUMENT"


class Unauthenticated(Refused):
    http, grpc = 401, "UNAUTHENTICATED"


class Forbidden(Refused):
    http, grpc = 403, "PERMISSION_DENIED"


class NotFound(Refused):
    http, grpc = 404, "NOT_FOUND"


class NotLoaded(Refused):
    http, grpc = 400, "FAILED_PRECONDITION"


class TooLarge(Refused):
    http, grpc = 413, "RESOURCE_EXHAUSTED"


class Full(Refused):
    http, grpc = 429, "RESOURCE_EXHAUSTED"


class Cancelled(Refused):
    http, grpc = 499, "CANCELLED"


class Unavailable(Refused):
    http, grpc = 503, "UNAVAILABLE"


def statuses(error: NpucError) -> tuple[int, str]:
    """Any other error is the model's, which the protocol counts as the request's fault."""
    kind = error if isinstance(error, Refused) else Refused
    return kind.http, kind.grpc
