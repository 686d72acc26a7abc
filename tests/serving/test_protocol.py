"""One server with a repository of models, as NVIDIA's client and careless ones meet it."""

import gzip
import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.http import InferenceServerClient
from tritonclient.utils import InferenceServerException

from helpers.clients import WAYS, Client
from helpers.graphs import DELAY, ECHO, TALL, program
from helpers.paths import DIGITS
from helpers.servers import eventually, model_server
from npuc.runtime import sync
from npuc.serving.messages import define
from npuc.simulator.inputs import random_inputs

MIXED = b"""graph.model do {
  %a = graph.input "a" : tensor<1x2xf32>
  %b = graph.input "b" : tensor<2xi1>
  %c = graph.input "c" : tensor<i64>
  %d = graph.input "d/e:0" : tensor<3xui8>
  %f = graph.input "f" : tensor<2xf64>
  %g = graph.input "g" : tensor<2xui16>
  graph.output "f" %f
  graph.output "g" %g
  graph.output "a" %a
  graph.output "b" %b
  graph.output "c" %c
  graph.output "d/e:0" %d
}"""
MODELS = """model_config_list:
  - {name: digits, model: digits.tflite, batch_size: 8, npu_device: warboy*2}
  - {name: patient, model: digits.tflite,
     batch_size: 2, max_batch_delay_ms: 10000, npu_device: npu0pe0}
  - {name: mixed, model: mixed.mlir}
  - {name: tall, model: tall.mlir}
  - {name: delay, model: delay.mlir}
  - {name: climber, model: ../secret.enf}
"""
X = np.array([[1, 2]], np.int32)
GOOD = {"name": "x", "datatype": "INT32", "shape": [1, 2], "data": [1, 2]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    (models := folder / "models").mkdir()
    shutil.copy(DIGITS, models / "digits.tflite")
    for name, text in (("mixed", MIXED), ("tall", TALL), ("delay", DELAY)):
        (models / f"{name}.mlir").write_bytes(text)
    for version, source in (("2", ECHO.replace(b'"y"', b'"old"')), ("10", ECHO)):
        (models / "echo" / version).mkdir(parents=True)
        (models / "echo" / version / "model.enf").write_bytes(program(source))
    (folder / "secret.enf").write_bytes(program(ECHO))
    (models / "link.enf").symlink_to(shutil.copy(folder / "secret.enf", folder / "other.enf"))
    (models / "broken.onnx").write_text("junk")
    (models / "models.yaml").write_text(MODELS)
    with model_server(folder, "--model-repository=models", "--max-body=1MiB") as server:
        server.models = models
        assert "unloaded: broken, climber, link\n" in server.wait().log
        assert server.request("/v2/health/ready")[0] == 400
        for name in ("broken", "climber", "link"):
            server.request(f"/v2/repository/models/{name}/unload", {})
        server.request("/v2/repository/models/broken/load", {})
        yield server
        assert server.request("/v2/health/ready")[0] == 200


@pytest.fixture(params=WAYS)
def client(server, request):
    with Client(server, request.param) as client:
        yield client


def test_outputs_equal_the_runtimes(client):
    for name, source in (("digits", DIGITS), ("mixed", MIXED), ("tall", TALL)):
        runner = sync.create_runner(program(source))
        inputs = random_inputs(runner.inputs, seed=1)
        named = {port.name: x for port, x in zip(runner.inputs, inputs, strict=True)}
        whole = client.infer(name, dict(reversed(named.items())))
        for port, expected in zip(runner.outputs, runner.run(inputs), strict=True):
            for actual in (whole.as_numpy(port.name), client.infer(name, named, port.name)):
                np.testing.assert_array_equal(actual, expected, strict=True)


def test_metadata_versions_and_the_simulated_latency(client):
    triton, plain = client.triton, {"as_json": True} if client.way == "grpc" else {}
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert "binary_tensor_data" in triton.get_server_metadata(**plain)["extensions"]
    assert triton.get_model_metadata("echo", **plain)["versions"] == ["2", "10"]
    shapes = (
        triton.get_model_metadata(x, **plain)["inputs"][0]["shape"] for x in ("digits", "tall")
    )
    assert [int(shape[0]) for shape in shapes] == [-1, 1]
    assert [triton.is_model_ready("echo", x) for x in ("", "2", "3")] == [True, True, False]
    assert client.infer("echo", {"x": X}, "old", model_version="2").tolist() == [[1, 2, 1, 2]]
    response = client.infer("echo", {"x": X}, request_id="mine").get_response(**plain)
    latency = response["parameters"]["simulated_latency_us"]
    expected = sync.create_runner(program(ECHO)).estimate().latency_us
    assert (latency["double_param"] if plain else latency) == pytest.approx(expected)
    assert (response["id"], response["model_version"]) == ("mine", "10")


def test_loading_replacing_and_unloading(client, server):
    triton, file = client.triton, server.models / f"late-{client.way}.enf"

    def state():
        index = triton.get_model_repository_index(
            **{"as_json": True} if client.way == "grpc" else {}
        )
        entries = index["models"] if client.way == "grpc" else index
        return next(entry["state"] for entry in entries if entry["name"] == file.stem)

    file.write_bytes(program(ECHO))
    assert state() == "UNAVAILABLE"
    triton.load_model(file.stem)
    file.write_bytes(b"junk")
    with pytest.raises(InferenceServerException, match="cannot load"):
        triton.load_model(file.stem)
    assert (state(), client.infer(file.stem, {"x": X}, "y").shape) == ("READY", (1, 4))
    file.write_bytes(program(ECHO.replace(b'"y"', b'"old"')))
    triton.load_model(file.stem)
    assert client.infer(file.stem, {"x": X}, "old").shape == (1, 4)
    triton.unload_model(file.stem)
    assert (state(), triton.is_model_ready(file.stem)) == ("UNAVAILABLE", False)
    with pytest.raises(InferenceServerException, match="it was unloaded"):
        client.infer(file.stem, {"x": X})


def test_requests_are_batched_and_spread_over_pes(server):
    runner = sync.create_runner(program(DIGITS))
    images = np.concatenate([random_inputs(runner.inputs, seed)[0] for seed in range(64)])
    expected = np.concatenate([runner.run(image[None])[0] for image in images])
    (x,), (y,) = runner.inputs, runner.outputs

    def ask(model, first):
        part = slice(first, first + (1 if model == "patient" else 1 + first % 3))
        with Client(server, "grpc") as client:
            result = client.infer(model, {x.name: images[part]})
        np.testing.assert_array_equal(result.as_numpy(y.name), expected[part])
        return result.get_response().parameters

    with ThreadPoolExecutor(16) as pool:
        assert [p["batch_size"].int64_param for p in pool.map(ask, ["patient"] * 2, (0, 1))] == [
            2,
            2,
        ]
        devices = {p["device"].string_param for p in pool.map(ask, ["digits"] * 60, range(60))}
    assert devices == {"npu:0:0", "npu:0:1"}
    assert server.metric("npuc_run_samples_sum", model="patient") == 2
    assert server.metric("npuc_requests_total", model="patient", protocol="grpc", status="OK") == 2
    assert server.metric("npuc_run_simulated_seconds_sum", device="npu:0:1") > 0


def test_each_sequence_has_a_state_of_its_own(client):
    def step(name, value, **flags):
        return client.infer("delay", {"x": X * value}, "y", sequence_id=name, **flags).item(0)

    with pytest.raises(InferenceServerException, match="clients must not share"):
        client.infer("delay", {"x": X})
    assert [step("a", 3, sequence_start=True), step(7, 4, sequence_start=True)] == [0, 0]
    with pytest.raises(InferenceServerException, match="is in use"):
        step("a", 9, sequence_start=True)
    assert [step("a", 5), step(7, 6, sequence_end=True), step("a", 0, sequence_end=True)] == [
        3,
        4,
        5,
    ]
    with pytest.raises(InferenceServerException, match="is not open"):
        step("a", 1)


@pytest.mark.parametrize(
    ("model", "arrays", "output", "statuses", "message"),
    [
        ("echo", {"x": X.T}, None, "400 INVALID_ARGUMENT", r"shape \[1, 2\], not \[2, 1\]"),
        ("echo", {"x": X.astype("f4")}, None, "400 INVALID_ARGUMENT", "INT32, not FP32"),
        ("echo", {"x": X, "z": X}, None, "400 INVALID_ARGUMENT", "unknown input 'z'"),
        ("mixed", {"z": X}, None, "400 INVALID_ARGUMENT", "unknown input 'z'"),
        ("echo", {"x": X}, "z", "400 INVALID_ARGUMENT", "unknown output 'z'"),
        ("echo", {}, None, "400 INVALID_ARGUMENT", "'x' is missing"),
        ("absent", {"x": X}, None, "404 NOT_FOUND", "no model 'absent'"),
        ("broken", {"x": X}, None, "400 FAILED_PRECONDITION", "not a TFLite"),
    ],
)
def test_a_wrong_request_is_named(client, model, arrays, output, statuses, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        client.infer(model, arrays, output)
    assert caught.value.status().removeprefix("StatusCode.") in statuses.split()


def test_an_oversized_request(client):
    with pytest.raises(InferenceServerException) as caught:
        client.infer("echo", {"x": np.full((1, 300_000), 1000, np.int32)})
    assert caught.value.status() in ("413", "StatusCode.RESOURCE_EXHAUSTED")


@pytest.mark.parametrize("name", ["climber", "link", "../secret", "..%2Fsecret.enf", "/secret"])
def test_nothing_outside_the_repository_loads(client, name):
    with pytest.raises(InferenceServerException) as caught:
        client.triton.load_model(name)
    refusals = "403 PERMISSION_DENIED" if name in ("climber", "link") else "404 NOT_FOUND"
    assert caught.value.status().removeprefix("StatusCode.") in refusals.split()


def test_a_client_cannot_send_a_model(client):
    with pytest.raises(InferenceServerException, match="only from its repository"):
        client.triton.load_model("echo", config="{}", files={"file:1/model.enf": b"x"})


BINARY = {"inputs": [GOOD | {"parameters": {"binary_data_size": 8}}]}


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        *(
            (body, {}, 400)
            for body in (b"", b"{", b"[]", b"\xff\x00", b"[" * 99_999, {"inputs": 1})
        ),
        *(
            ({"inputs": [GOOD | change]}, {}, 400)
            for change in (
                {"data": [1]},
                {"data": [1, 2.5]},
                {"data": [1, "2"]},
                {"data": [1, None]},
                {"data": [1, True]},
                {"data": [1, 1 << 40]},
                {"data": [1, 10**400]},
                {"data": [1, float("nan")]},
                {"data": [[1], [2]]},
                {"data": [[1, [2]]]},
                {"shape": [1, "2"]},
                {"shape": [-1, 1 << 70]},
                {"name": ["x"]},
                {"parameters": {"binary_data_size": -1}},
                {"parameters": {"shared_memory_region": "a"}},
            )
        ),
        ({"inputs": [GOOD, GOOD]}, {}, 400),
        ({"inputs": [GOOD], "parameters": {"sequence_start": []}}, {}, 400),
        (BINARY, {}, 400),
        (BINARY, {"Inference-Header-Content-Length": "9999"}, 400),
        (b"junk", {"Content-Encoding": "gzip"}, 400),
        (gzip.compress(b" " * 2_000_000, mtime=0), {"Content-Encoding": "gzip"}, 413),
        ({"inputs": [GOOD]}, {"Origin": "null"}, 403),
        ({"inputs": [GOOD | {"data": [[1.0, 2]]}], "id": "\ud800"}, {}, 200),
        (
            gzip.compress(json.dumps({"inputs": [GOOD]}).encode(), mtime=0),
            {"Content-Encoding": "gzip"},
            200,
        ),
    ],
    ids=lambda value: "x",
)
def test_bodies_as_they_may_come(server, body, headers, status):
    found, text = server.request("/v2/models/echo/infer", body, headers)
    assert (found, "error" in json.loads(text)) == (status, status != 200)


def test_a_client_that_hangs_up_leaves_the_queue(server):
    tensor = json.loads(server.request("/v2/models/patient")[1])["inputs"][0]
    body = json.dumps({"inputs": [tensor | {"shape": [1, 8, 8, 1], "data": [0] * 64}]})
    with closing(HTTPConnection(server.http)) as connection:
        connection.request("POST", "/v2/models/patient/infer", body)
        eventually(lambda: server.metric("npuc_pending_requests", model="patient"))
    eventually(lambda: server.metric("npuc_requests_total", model="patient", status="CANCELLED"))
    assert not server.metric("npuc_pending_requests", model="patient")


def test_a_body_without_a_length_is_limited_too(server):
    host, port = server.http.split(":")
    with socket.create_connection((host, int(port)), 30) as connection:
        head = (
            b"POST /v2/models/echo/infer HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        connection.sendall(head + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_grpc_with_typed_contents_damage_and_the_vendors_service(server):
    with grpc.insecure_channel(server.grpc) as channel:
        tensor = {key: GOOD[key] for key in ("name", "datatype", "shape")}
        tensor["contents"] = {"int_contents": [1, 2]}
        request = service_pb2.ModelInferRequest(model_name="echo", inputs=[tensor])
        reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
        assert reply.outputs[0].contents.int_contents == [1, 2, 1, 2]
        request.raw_input_contents.append(b"short")
        for damaged in (b"\xff\xff\xff", request.SerializeToString()):
            with pytest.raises(grpc.RpcError) as caught:
                channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(damaged)
            assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        index = channel.unary_unary(
            "/inference.model_repository.ModelRepositoryService/RepositoryIndex"
        )
        ready = index(service_pb2.RepositoryIndexRequest(ready=True).SerializeToString())
    assert {x.state for x in service_pb2.RepositoryIndexResponse.FromString(ready).models} == {
        "READY"
    }


def test_a_sole_input_under_any_name_with_its_unit_axis_anywhere(client):
    """As the vendor's sample request and its manual's program send it."""
    runner = sync.create_runner(program(DIGITS))
    images = [random_inputs(runner.inputs, seed)[0] for seed in range(2)]
    expected, output = np.concatenate([runner.run(x)[0] for x in images]), runner.outputs[0].name
    for shape in ((1, 8, 8, 1), (1, 1, 8, 8), (2, 1, 8, 8)):
        batch = np.concatenate(images[: shape[0]]).reshape(shape)
        actual = client.infer("digits", {"picture": batch}, output)
        np.testing.assert_array_equal(actual, expected[: shape[0]])
    for shape in ((1, 4, 16, 1), (8, 8, 1, 1), (1, 8, 8)):
        with pytest.raises(InferenceServerException, match="must have shape"):
            client.infer("digits", {"picture": images[0].reshape(shape)})
    with pytest.raises(InferenceServerException, match="must have shape"):
        client.infer("tall", {"x": np.zeros((1, 8, 96, 64), np.float32)})


def test_tritons_raw_binary_request(server):
    header = "Inference-Header-Content-Length"
    runner = sync.create_runner(program(DIGITS))
    (image,) = random_inputs(runner.inputs, seed=3)
    with closing(HTTPConnection(server.http, timeout=60)) as connection:
        connection.request("POST", "/v2/models/digits/infer", image.tobytes(), {header: "0"})
        response = connection.getresponse()
        assert response.status == 200
        result = InferenceServerClient.parse_response_body(
            response.read(), header_length=int(response.headers[header])
        )
    output = runner.outputs[0].name
    assert result.get_output(output)["parameters"] == {"binary_data_size": 10}
    np.testing.assert_array_equal(result.as_numpy(output), runner.run(image)[0], strict=True)
    for model, size, message in (
        ("digits", 128, "has 128 bytes, and its shape needs 64"),
        ("digits", 0, "has 0 bytes"),
        ("mixed", 8, "holds one input, and the model has 6"),
    ):
        status, text = server.request(f"/v2/models/{model}/infer", bytes(size), {header: "0"})
        assert (status, message in text) == (400, True)


def test_a_client_without_double_parameters_reads_the_latency_as_text(server):
    """KServe's messages are such. Its package needs an older protobuf than the tests use."""
    kserve = define(
        "kserve",
        {
            "InferParameter": "1 oneof bool bool_param, 2 oneof int64 int64_param, "
            "3 oneof string string_param",
            "ModelInferResponse": "4 map InferParameter parameters",
        },
    )
    tensor = {key: GOOD[key] for key in ("name", "datatype", "shape")}
    request = service_pb2.ModelInferRequest(
        model_name="echo", inputs=[tensor], raw_input_contents=[X.tobytes()]
    )
    with grpc.insecure_channel(server.grpc) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        reply = infer(request.SerializeToString())
    plain = kserve.ModelInferResponse.FromString(reply).parameters
    latency = service_pb2.ModelInferResponse.FromString(reply).parameters["simulated_latency_us"]
    assert float(plain["simulated_latency_us"].string_param) == latency.double_param > 0
    assert plain["batch_size"].int64_param == 1
