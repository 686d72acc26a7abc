"""Against a test kubelet, whose messages are those that the real kubelet's binary describes."""

import mmap
import os
import queue
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory

from helpers.graphs import ECHO
from helpers.paths import FIXTURES
from helpers.servers import program, running
from npuc.runtime import sync
from npuc.serving.k8s.settings import read_plugin

NPUC = Path(sys.executable).with_name("npuc")


@pytest.fixture(scope="module")
def api():
    with (
        open(program("kubelet"), "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as binary,
    ):
        middle = binary.find(b"deviceplugin/v1beta1/api.proto\x12\x07v1beta1")
        start, end = binary.rfind(b"\n", 0, middle), binary.find(b"b\x06proto3", middle) + 8
        described = descriptor_pool.DescriptorPool().AddSerializedFile(binary[start:end])
    classes = {
        k: message_factory.GetMessageClass(x) for k, x in described.message_types_by_name.items()
    }
    return SimpleNamespace(services=described.services_by_name, **classes)


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # A socket's path must be short.
        yield Path(name)


@contextmanager
def kubelet(api, folder, refusal=None):
    """It clears the folder when it starts, as the real one does. Gives the registrations."""

    def register(request, context):
        if refusal:
            context.abort(grpc.StatusCode.UNKNOWN, refusal)
        registrations.put(request)
        return b""

    for path in folder.iterdir():
        path.unlink() if path.is_socket() else None
    registrations = queue.Queue()
    methods = {
        "Register": grpc.unary_unary_rpc_method_handler(register, api.RegisterRequest.FromString)
    }
    handler = grpc.method_handlers_generic_handler(api.services["Registration"].full_name, methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    server.add_insecure_port(f"unix:{folder}/kubelet.sock")
    server.start()
    try:
        yield registrations
    finally:
        server.stop(0).wait()


@contextmanager
def plugin_at(api, path):
    def call(name, **fields):
        method = api.services["DevicePlugin"].methods_by_name[name]
        kind = channel.unary_stream if method.server_streaming else channel.unary_unary
        request = getattr(api, method.input_type.name)(**fields).SerializeToString()
        parse = getattr(api, method.output_type.name).FromString
        return kind(f"/v1beta1.DevicePlugin/{name}", None, parse)(request, timeout=60)

    with grpc.insecure_channel(f"unix:{path}", [("grpc.use_local_subchannel_pool", 1)]) as channel:
        yield call


def health(response):
    return {device.ID: device.health for device in response.devices}


def test_fused_devices_health_allocation_and_a_restart(api, folder, monkeypatch):
    (config := folder / "config.yaml").write_text("interval: 0.05\n")
    line = NPUC, "k8s", "device-plugin", "--plugin-dir", folder, "--config-file", config
    with running(*line, env=os.environ | {"NPUC_CARDS": "2", "NODE_NAME": "here"}) as process:
        with kubelet(api, folder) as registrations:
            first = registrations.get(timeout=60)
            assert (first.version, first.resource_name) == ("v1beta1", "npuc.sim/npu")
            with plugin_at(api, folder / first.endpoint) as call:
                assert call("GetDevicePluginOptions") == first.options
                stream = call("ListAndWatch")
                assert health(next(stream)) == {"npu0pe0-1": "Healthy", "npu1pe0-1": "Healthy"}
                config.write_text(
                    "interval: 0.05\ndisabledDevices:\n- {devName: npu0, nodeName: here}"
                )
                assert health(next(stream)) == {"npu0pe0-1": "Unhealthy", "npu1pe0-1": "Healthy"}
                for name in ("npu0pe0-1", "npu9pe0"):
                    with pytest.raises(grpc.RpcError, match="is no healthy device"):
                        call("Allocate", container_requests=[{"devices_ids": [name]}])
                granted = call("Allocate", container_requests=[{"devices_ids": ["npu1pe0-1"]}])
                stream.cancel()
        with kubelet(api, folder) as registrations:
            assert registrations.get(timeout=60) == first
            with plugin_at(api, folder / first.endpoint) as call:
                assert len(health(next(call("ListAndWatch")))) == 2
            process.terminate()
            assert (process.wait(30), (folder / first.endpoint).exists()) == (0, False)
    for name, value in granted.container_responses[0].envs.items():
        monkeypatch.setenv(name, value)
    for _ in range(2):  # By either variable.
        with sync.create_runner(ECHO) as runner:
            assert runner.devices == ["npu:1:0-1"]
        monkeypatch.delenv("FURIOSA_DEVICES", raising=False)


def test_single_pes_under_the_vendors_name(api, folder):
    line = NPUC, "k8s", "device-plugin", "--plugin-dir", folder, "--default-pe=single"
    line += ("--resource-name=beta.furiosa.ai/npu",)
    with kubelet(api, folder) as registrations, running(*line):
        registered = registrations.get(timeout=60)
        with plugin_at(api, folder / registered.endpoint) as call:
            names = list(health(next(call("ListAndWatch"))))
            (granted,) = call(
                "Allocate", container_requests=[{"devices_ids": names}]
            ).container_responses
    assert registered.resource_name == "beta.furiosa.ai/npu"
    assert granted.envs["NPU_DEVNAME"] == "npu0pe0,npu0pe1"
    with kubelet(api, folder, refusal="the name is taken"), running(*line) as process:
        assert process.wait(60) == 1


def test_the_vendors_file():
    settings = read_plugin(FIXTURES / "serving1/plugin.yaml", "here")
    assert [device.name for device in settings.disabled_devices] == ["npu:0:1"]
    assert (len(settings.devices()), settings.interval, settings.socket_name) == (
        2,
        15,
        "furiosa-npu",
    )


def test_two_plugins_keep_their_own_sockets(api, folder):
    def devices(registration):
        with plugin_at(api, folder / registration.endpoint) as call:
            return list(health(next(call("ListAndWatch"))))

    line = NPUC, "k8s", "device-plugin", "--plugin-dir", folder
    with kubelet(api, folder) as registrations, running(*line) as first:
        fused = registrations.get(timeout=60)
        with running(*line, "--resource-name=example.com/npu", "--default-pe=Single"):
            single = registrations.get(timeout=60)
            assert (fused.endpoint, single.resource_name) == ("npuc-npu", "example.com/npu")
            third = *line, "--resource-name=example.com/other", "--socket-name=npuc-npu"
            refused = subprocess.run(third, capture_output=True, text=True, timeout=60)
            assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
            assert "another plugin listens there" in refused.stderr
            assert (devices(fused), devices(single)) == (["npu0pe0-1"], ["npu0pe0", "npu0pe1"])
        first.kill()
        first.wait()
        assert (folder / fused.endpoint).is_socket()
        with running(*third):  # The socket that a killed plugin left is free.
            while registrations.get(timeout=60).resource_name != "example.com/other":
                pass


def test_it_registers_again_when_the_kubelet_ends_the_stream(api, folder):
    line = NPUC, "k8s", "device-plugin", "--plugin-dir", folder
    with kubelet(api, folder) as registrations, running(*line):
        first = registrations.get(timeout=60)
        with plugin_at(api, folder / first.endpoint) as call:
            next(stream := call("ListAndWatch"))
            stream.cancel()
            assert registrations.get(timeout=20) == first
        with plugin_at(api, folder / first.endpoint) as call:  # This time the connection closes.
            stream = call("ListAndWatch")
            assert health(next(stream)) == {"npu0pe0-1": "Healthy"}
        assert registrations.get(timeout=20) == first
        with plugin_at(api, folder / first.endpoint) as call:
            next(stream := call("ListAndWatch"))
            next(other := call("ListAndWatch"))
            other.cancel()
            with pytest.raises(queue.Empty):  # One stream is still open.
                registrations.get(timeout=2)
