"""The protocol over gRPC, with the repository's calls under both Triton's and Warboy's names."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..support.errors import NpucError
from .errors import RequestError, as_request_error
from .messages import define
from .service import Service
from .tensors import InferRequest, InputTensor, datatype, raw, refuse_extensions

grpc: Any = importlib.import_module("grpc")  # It has no type annotations.

_TENSOR = "1 string name, 2 string datatype, 3 repeated int64 shape"
_HEAD = "1 string model_name, 2 string model_version, 3 string id"
pb = define(
    "npuc.inference",
    {
        "Empty": "",
        "Flag": "1 bool value",
        "Server": "1 string name, 2 string version, 3 repeated string extensions",
        "ModelName": "1 string name, 2 string version",
        "Description": _TENSOR,
        "Model": "1 string name, 2 repeated string versions, 3 string platform, "
        "4 repeated Description inputs, 5 repeated Description outputs",
        "Parameter": "1 oneof bool flag, 2 oneof int64 integer, 3 oneof string text, "
        "4 oneof double real, 5 oneof uint64 unsigned",
        "Contents": "1 repeated bool flags, 2 repeated int32 integers, 3 repeated int64 longs, "
        "4 repeated uint32 unsigned, 5 repeated uint64 huge, 6 repeated float reals, "
        "7 repeated double doubles",
        "Tensor": f"{_TENSOR}, 4 map Parameter parameters, 5 Contents contents",
        "Wanted": "1 string name, 2 map Parameter parameters",
        "Query": f"{_HEAD}, 4 map Parameter parameters, 5 repeated Tensor inputs, "
        "6 repeated Wanted outputs, 7 repeated bytes raw",
        "Reply": f"{_HEAD}, 4 map bytes parameters, 5 repeated Tensor outputs, "
        "6 repeated bytes raw",
        "IndexQuery": "1 string repository_name, 2 bool ready",
        "Entry": "1 string name, 2 string version, 3 string state, 4 string reason",
        "Index": "1 repeated Entry models",
        "Change": "1 string repository_name, 2 string model_name, 3 map Empty parameters",
    },
)
_CONTENTS = {
    "BOOL": "flags",
    "INT64": "longs",
    "UINT64": "huge",
    "FP32": "reals",
    "FP64": "doubles",
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "unsigned"),
}
_CHOICES = {float: "real", int: "integer", str: "text"}
_REPOSITORY = "RepositoryIndex", "RepositoryModelLoad", "RepositoryModelUnload"
_GOODBYE_SECONDS = 0.5
_Call = Callable[[Any], Awaitable[Any]]


def _contents(tensor: Any) -> Any:
    return getattr(tensor.contents, _CONTENTS.get(tensor.datatype, "integers"))


def _parameter(value: float | str) -> bytes:
    """A response's parameter, encoded.

    KServe's and the vendor's messages have no double, so a float goes as text and then as a double.
    A parser keeps the last member of a oneof that it knows.
    """
    forms = (str(value), value) if isinstance(value, float) else (value,)
    return b"".join(pb.Parameter(**{_CHOICES[type(x)]: x}).SerializeToString() for x in forms)


def _query(request: Any) -> InferRequest:
    inputs, binary = request.inputs, request.raw
    if binary and (len(binary) != len(inputs) or any(x.contents.ByteSize() for x in inputs)):
        raise RequestError("raw_input_contents must hold every input, or none")
    for tensor in (*inputs, *request.outputs):
        refuse_extensions(tensor.parameters)
    data = binary or [list(_contents(tensor)) for tensor in inputs]
    return InferRequest(
        [
            InputTensor(x.name, x.datatype, x.shape, own)
            for x, own in zip(inputs, data, strict=True)
        ],
        [tensor.name for tensor in request.outputs],
        {k: getattr(x, x.WhichOneof("choice") or "flag") for k, x in request.parameters.items()},
    )


class _Calls:
    def __init__(self, service: Service) -> None:
        self.service = service

    async def live(self, request: Any) -> Any:
        return pb.Flag(value=True)

    async def ready(self, request: Any) -> Any:
        return pb.Flag(value=self.service.is_ready)

    async def server(self, request: Any) -> Any:
        return pb.Server(**self.service.metadata)

    async def model_ready(self, request: Any) -> Any:
        try:
            self.service.repository.find(request.name, request.version)
        except RequestError:
            return pb.Flag(value=False)
        return pb.Flag(value=True)

    async def model(self, request: Any) -> Any:
        return pb.Model(**self.service.model_metadata(request.name, request.version))

    async def infer(self, request: Any) -> Any:
        """The outputs come in the form that the inputs did."""
        with self.service.inference(request.model_name, request.model_version, "grpc") as loaded:
            version, outputs, parameters = await loaded.infer(_query(request))
        reply = pb.Reply(model_name=request.model_name, model_version=version, id=request.id)
        for name, value in parameters.items():
            reply.parameters[name] = _parameter(value)
        binary = (
            request.raw or not request.inputs or any(x.dtype == "float16" for x in outputs.values())
        )
        for name, array in outputs.items():
            tensor = reply.outputs.add(name=name, datatype=datatype(array.dtype), shape=array.shape)
            if binary:
                reply.raw.append(raw(array))
            else:
                _contents(tensor).extend(array.reshape(-1).tolist())
        return reply

    async def index(self, request: Any) -> Any:
        return pb.Index(models=await self.service.repository.index(request.ready))

    async def load(self, request: Any) -> Any:
        await self.service.load(request.model_name, request.parameters)
        return pb.Empty()

    async def unload(self, request: Any) -> Any:
        await self.service.repository.unload(request.model_name)
        return pb.Empty()


def _status(error: RequestError) -> tuple[Any, str]:
    """It travels in a header, which clients limit to 8 KiB."""
    return grpc.StatusCode[error.grpc], str(error)[:600]


class GrpcServer:
    def __init__(self, service: Service) -> None:
        self._service, calls = service, _Calls(service)
        self._open_calls = 0
        table = {
            "ServerLive": (None, calls.live),
            "ServerReady": (None, calls.ready),
            "ServerMetadata": (pb.Empty, calls.server),
            "ModelReady": (pb.ModelName, calls.model_ready),
            "ModelMetadata": (pb.ModelName, calls.model),
            "ModelInfer": (pb.Query, calls.infer),
            "RepositoryIndex": (pb.IndexQuery, calls.index),
            "RepositoryModelLoad": (pb.Change, calls.load),
            "RepositoryModelUnload": (pb.Change, calls.unload),
        }
        # gRPC reads a unary call's whole message before its handler can check or limit anything.
        # A stream of one message is the same on the wire.
        methods = {
            name: grpc.stream_unary_rpc_method_handler(partial(self._answer, kind, call))
            for name, (kind, call) in table.items()
        }
        repository = {name: methods[name] for name in _REPOSITORY}
        services = {
            "inference.GRPCInferenceService": methods,
            "inference.model_repository.ModelRepositoryService": repository,
        }
        self._server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(*item) for item in services.items()],
            options=[
                ("grpc.max_receive_message_length", service.settings.max_body),
                ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
                ("grpc.http2.bdp_probe", 0),  # Or it would buffer megabytes of each unread call.
            ],
        )

    async def start(self, address: str) -> None:
        try:
            self._server.add_insecure_port(address)
        except RuntimeError:
            raise NpucError(f"cannot listen for gRPC on {address}") from None
        await self._server.start()

    async def stop(self, seconds: float) -> bool:
        """Whether every call ended in time."""
        stopping = asyncio.create_task(self._server.stop(seconds + _GOODBYE_SECONDS))
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                # gRPC also waits for each client to acknowledge, which a stalled one never does.
                while not stopping.done():
                    idle = not self._open_calls
                    await asyncio.wait([stopping], timeout=_GOODBYE_SECONDS)
                    if idle and not self._open_calls:
                        break
        in_time = stopping.done() or not self._open_calls
        await self._server.stop(0)
        await stopping
        return in_time

    def _ended(self, context: Any) -> None:
        self._open_calls -= 1

    async def _answer(self, kind: Any, call: _Call, messages: object, context: Any) -> bytes:
        """A `kind` of None is a health check, which needs no token and whose message is empty."""
        self._open_calls += 1
        context.add_done_callback(self._ended)
        try:
            reply = await (self._read_and_call(kind, call, context) if kind else call(None))
            return reply.SerializeToString()
        except Exception as error:
            # In a variable, the error would form a cycle with this frame, and keep the body alive.
            status = _status(as_request_error(error))
        return await context.abort(*status)

    async def _read_and_call(self, kind: Any, call: _Call, context: Any) -> Any:
        self._service.authorise(dict(context.invocation_metadata()).get("authorization"))
        uploads = self._service.uploads
        turns = uploads.inference_turns if kind is pb.Query else uploads.other_turns
        async with uploads.deadline():
            data = await turns.read(context.read)
        try:
            request = kind.FromString(data)
        except Exception:  # gRPC itself would call this an internal error.
            raise RequestError("the message is malformed") from None
        with uploads.account() as hold:
            hold(len(data))
            del data
            return await call(request)
