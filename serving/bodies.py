"""The bodies of REST's requests and responses: JSON, which binary tensors may follow."""

import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

from ..runtime import TensorDesc
from .errors import RequestError, TooLarge
from .loaded_model import InferResponse, LoadedModel
from .tensors import InferRequest, InputTensor, datatype, names_of, raw, refuse_extensions

JSON_LENGTH = "Inference-Header-Content-Length"
_SPARE_BYTES, _VALUE_BYTES = 1 << 20, 96
T = TypeVar("T")
_KINDS = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    bool: "a boolean",
}


class ResponseFormat(NamedTuple):
    """How the answer is to be sent."""

    id: str
    binary: dict[str, bool]
    all_binary: bool


def inflate(body: bytes, encoding: str, limit: int) -> bytes:
    if (encoding := encoding.strip().lower()) in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise RequestError("the Content-Encoding must be gzip or deflate")
    try:
        plain = (stream := zlib.decompressobj(32 + zlib.MAX_WBITS)).decompress(body, limit + 1)
    except zlib.error:
        raise RequestError(f"the body is not valid {encoding}") from None
    if len(plain) > limit:
        raise TooLarge(f"the body inflates past the limit of {limit:,} bytes")
    if not stream.eof:
        raise RequestError(f"the body's {encoding} is cut short")
    return plain


def parse_object(text: bytes, values: int = 0) -> dict[str, Any]:
    """Parsing takes many times the text's size in memory, so the limit grows with `values`."""
    if len(text) > (limit := _SPARE_BYTES + _VALUE_BYTES * values):
        raise TooLarge(f"the JSON is above {limit:,} bytes, which is ample for this request")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    return _of_type(value, dict[str, Any], "the body")


def _of_type(value: object, kind: type[T], name: str) -> T:
    plain: Any = getattr(kind, "__origin__", kind)
    if type(value) is not plain:
        raise RequestError(f"{name} must be {_KINDS[plain]}")
    return cast("T", value)


def member(table: dict[str, Any], name: str, kind: type[T], optional: bool = True) -> T:
    """A member of a JSON object, of the given type. An absent optional one is empty."""
    if table.get(name) is None and optional:
        return kind()
    return _of_type(table.get(name), kind, repr(name))


def _tensors(request: dict[str, Any], key: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The tensors under `key`, each with its parameters."""
    items = member(request, key, list[Any], optional=key == "outputs")
    tables = [_of_type(item, dict[str, Any], f"each of {key!r}") for item in items]
    pairs = [(table, member(table, "parameters", dict[str, Any])) for table in tables]
    for _, parameters in pairs:
        refuse_extensions(parameters)
    return pairs


def _read_raw(body: bytes, inputs: Sequence[TensorDesc]) -> tuple[InferRequest, ResponseFormat]:
    """Triton's raw binary request: the body is one sample, and every output is binary."""
    if len(inputs) != 1:
        raise RequestError(
            f"a request whose {JSON_LENGTH} is 0 holds one input, and the model has {len(inputs)}"
        )
    (only,), (name,) = inputs, names_of(inputs, "input")
    tensor = InputTensor(name, datatype(only.numpy_dtype), only.shape, body)
    return InferRequest([tensor], [], {}), ResponseFormat("", {}, all_binary=True)


def read_query(
    body: bytes, length: str | None, loaded: LoadedModel
) -> tuple[InferRequest, ResponseFormat]:
    """Parse an inference request. `length` is the header that gives the size of its JSON."""
    text = str(len(body)) if length is None else length
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= len(body)):
        raise RequestError(f"{JSON_LENGTH} must be a number of bytes within the body")
    if length is not None and not int(text):
        return _read_raw(body, loaded.model.inputs())
    request = parse_object(body[: int(text)], loaded.most_values)
    rest = memoryview(body)[int(text) :]
    inputs: list[InputTensor] = []
    for tensor, parameters in _tensors(request, "inputs"):
        name, kind = (member(tensor, key, str, optional=False) for key in ("name", "datatype"))
        shape = [_of_type(x, int, "a size") for x in member(tensor, "shape", list[Any], False)]
        if "binary_data_size" not in parameters:
            inputs.append(InputTensor(name, kind, shape, member(tensor, "data", list[Any], False)))
            continue
        if not 0 <= (size := member(parameters, "binary_data_size", int)) <= len(rest):
            raise RequestError(f"a binary_data_size is {size}, and {len(rest):,} bytes are left")
        inputs.append(InputTensor(name, kind, shape, rest[:size]))
        rest = rest[size:]
    if rest:
        raise RequestError(f"{len(rest):,} bytes of the body belong to no input")
    parameters = member(request, "parameters", dict[str, Any])
    if any(type(value) in (list, dict) for value in parameters.values()):
        raise RequestError("a parameter must be a string, a number or a boolean")
    usual = member(parameters, "binary_data_output", bool)
    outputs = [
        (member(x, "name", str, False), member({"binary_data": usual} | own, "binary_data", bool))
        for x, own in _tensors(request, "outputs")
    ]
    query = InferRequest(inputs, [name for name, _ in outputs], parameters)
    return query, ResponseFormat(member(request, "id", str), dict(outputs), usual)


def write_reply(
    model: str, reply: InferResponse, response_format: ResponseFormat
) -> tuple[bytes, list[bytes]]:
    """The JSON, and the tensors that follow it."""
    outputs: list[dict[str, Any]] = []
    tails: list[bytes] = []
    for name, array in reply.outputs.items():
        outputs.append({"name": name, "datatype": datatype(array.dtype), "shape": array.shape})
        if response_format.binary.get(name, response_format.all_binary):
            tails.append(raw(array))
            outputs[-1]["parameters"] = {"binary_data_size": len(tails[-1])}
        else:
            outputs[-1]["data"] = array.reshape(-1).tolist()
    head = {"model_name": model, "model_version": reply.version, "id": response_format.id}
    content = head | {"parameters": reply.parameters, "outputs": outputs}
    return json.dumps(content, separators=(",", ":")).encode(), tails
