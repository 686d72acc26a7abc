"""Real servers on loopback, each started by the test that needs it."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

PASSWORD = "s3cr3t/p@ss#word"


def program(name):
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """The first true result. Until then, refused connections do not count."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except OSError:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def listens(port):
    with socket.create_connection(("127.0.0.1", port), 5):
        return True


@contextmanager
def running(*line, **options):
    with subprocess.Popen(list(map(str, line)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def certificate(folder):
    """For 127.0.0.1, signed by itself."""
    public, private = folder / "loopback.crt", folder / "loopback.key"
    flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loopback"
    flags += " -addext subjectAltName=IP:127.0.0.1"
    line = [program("openssl"), *flags.split(), "-out", public, "-keyout", private]
    subprocess.run(line, check=True, capture_output=True)
    return public, private


class Redis:
    def __init__(self, process, port, tls_port, authority):
        self.process, self.port = process, port
        self.client = redis.Redis("127.0.0.1", port, password=PASSWORD)
        self.urls = {
            "redis": f"redis://:{PASSWORD}@127.0.0.1:{port}",
            "rediss": f"rediss://:{PASSWORD}@127.0.0.1:{tls_port}/0?ssl_ca_certs={authority}",
        }


@contextmanager
def redis_server(folder):
    """With a password, on a plain port and a TLS one."""
    (public, private), port, tls_port = certificate(folder), free_port(), free_port()
    line = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    line += ["--requirepass", PASSWORD, "--dir", folder, "--tls-port", tls_port]
    line += ["--tls-cert-file", public, "--tls-key-file", private, "--tls-auth-clients", "no"]
    with running(*line, stdout=subprocess.DEVNULL) as process:
        eventually(lambda: listens(port))
        server = Redis(process, port, tls_port, public)
        with server.client:
            yield server


class ModelServer:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def wait(self):
        eventually(
            lambda: (
                re.search(r"\n(ready|not ready .*)\n", self.log) or self.process.poll() is not None
            ),
            120,
        )
        assert self.process.poll() is None, self.log
        self.http, self.grpc = re.search(r"http://(\S+), and for gRPC on (\S+)", self.log).groups()
        return self

    def request(self, path, body=None, headers=()):
        """The status and the body. One with a body is a POST."""
        with closing(http.client.HTTPConnection(self.http, timeout=60)) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, dict(headers))
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            x.value for x in samples if x.name == name and labels.items() <= x.labels.items()
        )


@contextmanager
def model_server(folder, *flags, **environment):
    """Call `wait` for it to be ready."""
    log = folder / f"server-{os.urandom(4).hex()}.log"
    line = [Path(sys.executable).with_name("npuc"), "serve", "--http-port=0", *flags]
    environment = os.environ | {"NPUC_DEVICE_DIR": str(log.with_suffix(""))} | environment
    with (
        open(log, "w") as file,
        running(*line, stderr=file, env=environment, cwd=folder) as process,
    ):
        yield ModelServer(process, log)
    assert "Traceback" not in log.read_text(), log.read_text()
