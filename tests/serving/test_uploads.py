"""Bodies that are large, many, slow or stalled."""

import gzip
import json
import select
from contextlib import ExitStack, contextmanager, suppress

import grpc
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from helpers.clients import WAYS, Client
from helpers.graphs import ECHO, program
from helpers.paths import command
from helpers.servers import eventually, model_server
from helpers.uploads import grpc_upload, http_upload

MIB = 1 << 20
INFER = "/v2/models/echo/infer"
X = np.array([[1, 2]], np.int32)
BODY = json.dumps({"inputs": [{"name": "x", "datatype": "INT32", "shape": [1, 2], "data": [1, 2]}]})


@contextmanager
def echo_server(folder, *flags):
    (folder / "echo.enf").write_bytes(program(ECHO))
    with model_server(folder, "--model-path=echo.enf", *flags) as server:
        yield server.wait()


def in_flight(server):
    return server.metric("npuc_in_flight_bytes")


def resident(server):
    return server.metric("process_resident_memory_bytes")


def test_stalled_uploads_hold_no_more_than_the_limit(tmp_path):
    with echo_server(tmp_path, "--max-body=16MiB", "--max-in-flight=32MiB") as server:
        before = resident(server)
        with ExitStack() as stack:
            stack.enter_context(http_upload(server, INFER, 16 * MIB, 0))  # It holds nothing.
            for number in range(12):
                upload = stack.enter_context(http_upload(server, INFER, 15 * MIB + 1, 15 * MIB))
                if number == 1:
                    eventually(lambda: in_flight(server) == 30 * MIB)
                elif number > 1:
                    assert upload.getresponse().status == 429
            assert resident(server) - before < 64 * MIB
            # A body without a length, and one that is small until it is inflated.
            assert server.request(INFER, iter([bytes(MIB)] * 3))[0] == 429
            packed = gzip.compress(bytes(3 * MIB))
            assert server.request(INFER, packed, {"Content-Encoding": "gzip"})[0] == 429
            for way in WAYS:
                with Client(server, way) as client:
                    assert client.infer("echo", {"x": X}, "y").tolist() == [[1, 2, 1, 2]]
                    if way != "json":
                        with pytest.raises(InferenceServerException, match="33,554,432 bytes"):
                            client.infer("echo", {"x": np.zeros((1, MIB), np.int32)})
        eventually(lambda: in_flight(server) == 0)


def test_refused_bodies_are_freed_at_once(tmp_path):
    with echo_server(tmp_path) as server:
        before = resident(server)
        for way in WAYS[1:]:
            with Client(server, way) as client:
                for _ in range(24):
                    with pytest.raises(InferenceServerException, match="must have shape"):
                        client.infer("echo", {"x": np.zeros((1, 2 * MIB), np.int32)})
            assert resident(server) - before < 96 * MIB
        assert in_flight(server) == 0


def test_slow_grpc_messages_give_way(tmp_path):
    flags = "--max-body=16MiB", "--max-in-flight=16MiB", "--body-seconds=30"
    with (
        echo_server(tmp_path, *flags) as server,
        grpc_upload(server, 15 * MIB, 14 * MIB) as (call, passed),
        Client(server, "grpc") as client,
    ):
        assert passed.wait(60)
        assert client.triton.is_server_live() and client.triton.is_model_ready("echo")
        assert not call.done()
        assert client.infer("echo", {"x": X}, "y").tolist() == [[1, 2, 1, 2]]
        assert call.exception().code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_body_has_a_deadline_that_a_trickle_does_not_extend(tmp_path):
    with (
        echo_server(tmp_path, "--body-seconds=0.5") as server,
        http_upload(server, INFER, MIB, 1) as stalled,
        http_upload(server, INFER, MIB, 1) as trickling,
        grpc_upload(server, MIB, MIB // 2) as (call, _),
    ):

        def answered():
            with suppress(ConnectionError):
                trickling.send(b" ")
            return select.select([trickling.sock], [], [], 0)[0]

        eventually(answered)
        response = stalled.getresponse()
        assert (response.status, response.will_close) == (408, True)
        assert json.load(response) == {"error": "the body did not arrive within 0.5 s"}
        assert call.exception().code() == grpc.StatusCode.DEADLINE_EXCEEDED
        assert "within 0.5 s" in call.exception().details()
        assert in_flight(server) == 0


def test_sigterm_refuses_stalled_uploads_and_answers_one_that_ends(tmp_path):
    """Both limits are far beyond the test's patience, so neither can be what ends the server."""
    with (
        echo_server(tmp_path, "--drain-seconds=3600", "--body-seconds=3600") as server,
        http_upload(server, INFER, MIB, 1000) as stalled,
        http_upload(server, INFER, 1 + len(BODY), 1) as ending,
        grpc_upload(server, 8 * MIB, 4 * MIB) as (call, passed),
        grpc_upload(server, 8 * MIB, 4 * MIB) as (cancelled, also_passed),
    ):
        eventually(lambda: passed.is_set() and also_passed.is_set() and in_flight(server) == 1001)
        cancelled.cancel()
        server.process.terminate()
        eventually(lambda: "draining" in server.log)
        ending.send(BODY.encode())
        assert [upload.getresponse().status for upload in (ending, stalled)] == [200, 503]
        assert "the server is stopping" in call.exception().details()
        assert server.process.wait(60) == 0


def test_the_limit_in_flight_must_fit_one_body():
    result = command("npuc", "serve", "--model-path=m.enf", "--max-in-flight=1MiB")
    assert result.returncode == 2
    assert "at least --max-body, which is 64MiB" in result.stderr
