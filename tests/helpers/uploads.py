"""Uploads to a model server that stop half way, as on a broken network."""

import socket
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection

import grpc


@contextmanager
def http_upload(server, path, length, sent):
    """Sends `sent` of a body's `length` bytes. Gives the connection."""
    with closing(HTTPConnection(server.http, timeout=60)) as connection:
        connection.request("POST", path, b" " * sent, {"Content-Length": str(length)})
        yield connection


@contextmanager
def grpc_upload(server, length, sent):
    """A real client's call, through a relay that passes on `sent` bytes.

    Gives the call's future, and an event that is set once those bytes have passed.
    """

    def forward(source, sink, left):
        with suppress(OSError):
            while left and (piece := source.recv(min(left, 1 << 16))):
                sink.sendall(piece)
                left -= len(piece)
        passed.set()

    passed, (host, port) = threading.Event(), server.grpc.split(":")
    with ExitStack() as stack:
        relay = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        relay.settimeout(60)
        channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{relay.getsockname()[1]}"))
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        call = infer.future(bytes(length), timeout=120)
        near = stack.enter_context(relay.accept()[0])
        far = stack.enter_context(socket.create_connection((host, int(port))))
        for way in ((near, far, sent), (far, near, 1 << 60)):
            threading.Thread(target=forward, args=way, daemon=True).start()
        try:
            yield call, passed
        finally:
            for end in (near, far):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
