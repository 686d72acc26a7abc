"""The protocol over HTTP."""

import asyncio
import io
import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from . import bodies
from .errors import Cancelled, Forbidden, RequestError, TooLarge, as_request_error
from .service import Service

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}
T = TypeVar("T")
Handler = Callable[[Request], Awaitable[object]]


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, _HEADERS.get(status), "application/json")


def _refusal(error: RequestError) -> Response:
    return _json({"error": str(error)}, error.http)


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is above the limit of {limit:,} bytes")


def _model(request: Request) -> tuple[str, str]:
    return request.path_params["name"], request.path_params.get("version", "")


async def _while_connected(request: Request, work: Awaitable[T]) -> T:
    """Await `work`, and cancel it if the client disconnects, to free its place in the queue."""
    own = asyncio.current_task()
    assert own
    watching = asyncio.ensure_future(request.receive())

    def hang_up(_: object) -> None:
        if listening:
            own.cancel()

    listening = True
    watching.add_done_callback(hang_up)
    try:
        return await work
    except asyncio.CancelledError:
        if not watching.done():
            raise
        own.uncancel()
        raise Cancelled("the client has gone") from None
    finally:
        listening = False
        watching.cancel()


class _Routes:
    def __init__(self, service: Service) -> None:
        self.service = service

    async def _body(self, request: Request, hold: Callable[[int], None]) -> bytes:
        limit, uploads = self.service.settings.max_body, self.service.uploads
        if (length := int(request.headers.get("content-length", 0))) > limit:
            raise _too_large(limit)
        uploads.require_room(length)  # Only bytes that arrive are held, or a header could hog room.
        with io.BytesIO() as buffer:
            try:
                async with uploads.deadline():
                    async for piece in request.stream():
                        if (size := buffer.tell() + len(piece)) > limit:
                            raise _too_large(limit)
                        hold(size)
                        buffer.write(piece)
            except ClientDisconnect:
                raise Cancelled("the client has gone") from None
            body = buffer.getvalue()
        body = bodies.inflate(body, request.headers.get("content-encoding", ""), limit)
        hold(len(body))
        return body

    async def _options(self, request: Request) -> dict[str, Any]:
        with self.service.uploads.account() as hold:
            return bodies.parse_object((await self._body(request, hold)).strip() or b"{}")

    async def live(self, request: Request) -> object:
        return {"live": True}

    async def ready(self, request: Request) -> object:
        return _json({"ready": self.service.is_ready}, 200 if self.service.is_ready else 400)

    async def server(self, request: Request) -> object:
        return self.service.metadata

    async def metrics(self, request: Request) -> object:
        text = generate_latest(self.service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def model(self, request: Request) -> object:
        return self.service.model_metadata(*_model(request))

    async def model_ready(self, request: Request) -> object:
        try:
            loaded = self.service.repository.find(*_model(request))
        except RequestError as error:  # The protocol says no with a status of 4xx.
            return _json({"ready": False, "error": str(error)}, min(error.http, 404))
        return {"name": loaded.settings.name, "ready": True}

    async def infer(self, request: Request) -> object:
        name, version = _model(request)
        with self.service.uploads.account() as hold:
            body, length = await self._body(request, hold), request.headers.get(bodies.JSON_LENGTH)
            with self.service.inference(name, version, "http") as loaded:
                query, response_format = bodies.read_query(body, length, loaded)
                reply = await _while_connected(request, loaded.infer(query))
        head, tails = bodies.write_reply(name, reply, response_format)
        if not tails:
            return Response(head, media_type="application/json")
        headers = {bodies.JSON_LENGTH: str(len(head))}
        return Response(b"".join([head, *tails]), 200, headers, "application/octet-stream")

    async def index(self, request: Request) -> object:
        only_ready = bodies.member(await self._options(request), "ready", bool)
        return await self.service.repository.index(only_ready)

    async def load(self, request: Request) -> object:
        parameters = bodies.member(await self._options(request), "parameters", dict[str, Any])
        await self.service.load(_model(request)[0], parameters)
        return {}

    async def unload(self, request: Request) -> object:
        await self.service.repository.unload(_model(request)[0])
        return {}


def _guarded(service: Service, handler: Handler, public: bool) -> Handler:
    async def answer(request: Request) -> Response:
        try:
            if not public:
                service.authorise(request.headers.get("authorization"))
                # Any web page that the user opens could otherwise post to loopback.
                if "origin" in request.headers and service.settings.token is None:
                    raise Forbidden("a server without a token takes no requests from web pages")
            result = await handler(request)
        except Exception as error:
            # In a variable, the error would form a cycle with this frame, and keep the body alive.
            return _refusal(as_request_error(error))
        return result if isinstance(result, Response) else _json(result)

    return answer


def application(service: Service) -> FastAPI:
    app, routes = FastAPI(openapi_url=None, redirect_slashes=False), _Routes(service)
    table: list[tuple[str, str, Handler]] = [
        (method, f"/v2/models/{{name}}{version}{end}", handler)
        for method, end, handler in (
            ("POST", "/infer", routes.infer),
            ("GET", "/ready", routes.model_ready),
            ("GET", "", routes.model),
        )
        for version in ("", "/versions/{version}")
    ]
    table += [
        ("GET", "/v2/health/live", routes.live),
        ("GET", "/v2/health/ready", routes.ready),
        ("GET", "/v2", routes.server),
        ("GET", "/v2/", routes.server),
        ("GET", "/metrics", routes.metrics),
        ("POST", "/v2/repository/index", routes.index),
        ("POST", "/v2/repository/models/{name}/load", routes.load),
        ("POST", "/v2/repository/models/{name}/unload", routes.unload),
    ]
    for method, path, handler in table:
        guarded = _guarded(service, handler, public=path.startswith(("/v2/health", "/metrics")))
        app.add_api_route(path, guarded, methods=[method])

    async def no_route(request: Request, error: Any) -> Response:
        return _json({"error": error.detail}, error.status_code)

    app.add_exception_handler(HTTPException, no_route)
    return app
