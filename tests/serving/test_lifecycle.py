"""Servers under load, behind nginx, and on their way down."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from helpers.clients import WAYS, Client
from helpers.graphs import DELAY, program
from helpers.paths import DIGITS, FIXTURES, command
from helpers.servers import (
    eventually,
    free_port,
    listens,
    model_server,
    redis_server,
    running,
)
from helpers.servers import program as installed
from npuc import runtime
from npuc.runtime import NpucError, sync
from npuc.runtime.executor import Timed
from npuc.serving import sequences
from npuc.serving.batching import Batcher
from npuc.serving.device_pool import DevicePool
from npuc.serving.discovery import ModelFinder
from npuc.serving.errors import QueueFull
from npuc.serving.settings import read_models, read_server
from npuc.simulator.inputs import random_inputs
from npuc.support.errors import NpucWarning

SOAK_SECONDS = float(os.environ.get("NPUC_SOAK_SECONDS", 6))
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  upstream npuc {{ server {}; server {}; }}
  server {{
    listen 127.0.0.1:{};
    location / {{ proxy_pass http://npuc; proxy_next_upstream error non_idempotent; }}
  }}
}}"""


@pytest.fixture(scope="module")
def ask():
    """Sends a client's nth image, and checks the answer."""
    runner = sync.create_runner(program(DIGITS))
    (x,), (y,) = runner.inputs, runner.outputs
    images = [random_inputs(runner.inputs, seed)[0] for seed in range(101)]
    expected = [runner.run(image)[0] for image in images]
    assert len({answer.tobytes() for answer in expected}) > 50

    def ask(client, number, **options):
        actual = client.infer("digits_int8", {x.name: images[number % 101]}, y.name, **options)
        np.testing.assert_array_equal(actual, expected[number % 101])

    return ask


def test_32_clients_while_the_model_is_reloaded(tmp_path, ask):
    def work(first):
        with Client(server, WAYS[first % 3]) as client:
            done = 0
            while not done or time.monotonic() < end:
                ask(client, first + 32 * done)
                done += 1
        return done

    def put(version):
        """Clients cannot tell the two apart, as the levels give the same values."""
        entry = {"name": "digits_int8", "model": "m.tflite", "version": version}
        entry["compiler_config"] = {"optimize_level": version}
        (tmp_path / "m.yaml").write_text(json.dumps({"model_config_list": [entry]}))

    shutil.copy(DIGITS, tmp_path / "m.tflite")
    put(2)
    flags = "--model-repository=.", "--device=warboy*2"
    with model_server(tmp_path, *flags) as server, ThreadPoolExecutor(32) as pool:
        server.wait()
        end, memory = time.monotonic() + SOAK_SECONDS, []
        working = pool.map(work, range(32))
        while len(memory) < 3 or time.monotonic() < end:
            put(version := 1 + len(memory) % 2)
            assert server.request("/v2/repository/models/digits_int8/load", {})[0] == 200
            assert f'"versions": ["{version}"]' in server.request("/v2/models/digits_int8")[1]
            memory.append(server.metric("process_resident_memory_bytes") / 2**20)
            time.sleep(SOAK_SECONDS / 20)
        answers = sum(working)
        assert server.metric("npuc_requests_total") == answers
        assert server.metric("npuc_run_samples_count") < answers
    print(f"{answers:,} answers, {len(memory)} reloads, MiB: {[round(x) for x in memory]}")
    assert memory[-1] < 1.1 * memory[len(memory) // 3]


def test_two_servers_behind_nginx_share_a_compilation(tmp_path, ask):
    with ExitStack() as stack:
        redis = stack.enter_context(redis_server(tmp_path))
        cache = {"FC_CACHE_ENABLED": "1", "FC_CACHE_STORE_URL": redis.urls["redis"]}
        flags = f"--model-path={DIGITS}", "--log-level=debug"
        first, second = (stack.enter_context(model_server(tmp_path, *flags, **cache)) for _ in "ab")
        compiled = [x.wait().log.count("dfg-partition") for x in (first, second)]
        assert sorted(compiled) == [0, 3]  # For batches of 1, 2 and 4, although both start at once.
        assert "s3cr3t" not in first.log + second.log
        (tmp_path / "nginx.conf").write_text(
            NGINX.format(first.http, second.http, port := free_port())
        )
        line = installed("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"
        stack.enter_context(running(*line, stderr=subprocess.DEVNULL))
        eventually(lambda: listens(port))

        def work(numbers):
            with Client(SimpleNamespace(http=f"127.0.0.1:{port}"), "binary") as client:
                for number in numbers:
                    ask(client, number)

        work(range(10))
        assert [x.metric("npuc_requests_total") for x in (first, second)] == [5, 5]
        with ThreadPoolExecutor(4) as pool:
            working = pool.map(work, [range(50)] * 4)
            first.process.terminate()
            list(working)
        assert first.process.wait(30) == 0
        before = second.metric("npuc_requests_total")
        work(range(10))
        assert second.metric("npuc_requests_total") == before + 10


def test_a_token_a_full_queue_and_draining(tmp_path, ask):
    entry = {
        "name": "digits_int8",
        "model": str(DIGITS),
        "batch_size": 4,
        "max_batch_delay_ms": 2000,
    }
    (tmp_path / "models.yaml").write_text(json.dumps({"model_config_list": [entry]}))
    (tmp_path / "token").write_text("open sesame\r\n")
    headers = {"authorization": "Bearer open sesame"}

    def once(way, headers):
        with Client(server, way) as client:
            try:
                return ask(client, 0, headers=dict(headers))  # The client adds to them.
            except InferenceServerException as error:
                return error.status()

    flags = "--model-config=models.yaml", "--token-file=token", "--max-queue=2"
    with model_server(tmp_path, *flags) as server, ThreadPoolExecutor(2) as pool:
        assert server.wait().http.startswith("127.0.0.1:")
        assert [server.request(x)[0] for x in ("/v2/health/live", "/v2", "/metrics")] == [
            200,
            401,
            200,
        ]
        wrong = {"authorization": "Bearer open"}
        assert [once(x, headers=wrong) for x in WAYS[1:]] == ["401", "StatusCode.UNAUTHENTICATED"]
        waiting = [pool.submit(once, way, headers=headers) for way in WAYS[1:]]
        eventually(lambda: server.metric("npuc_pending_requests") == 2)
        assert [once(x, headers=headers) for x in WAYS[1:]] == [
            "429",
            "StatusCode.RESOURCE_EXHAUSTED",
        ]
        server.process.send_signal(signal.SIGTERM)
        assert not any(answer.done() for answer in waiting)
        assert [answer.result() for answer in waiting] == [None, None]
        assert server.process.wait(30) == 0


def test_a_request_that_fails_leaves_its_batch_whole():
    class Picky:
        async def run_timed(self, arrays):
            if (arrays[0] < 0).any():
                raise NpucError("negative")
            return Timed([arrays[0] * 2], 1.0, "")

    async def main():
        batcher = Batcher(dict.fromkeys((1, 2, 4), Picky()), 1, 0.01, lambda answer: None)
        runs = [batcher.run([np.array([value])], 1) for value in (1, -1, 3)]
        return await asyncio.gather(*runs, return_exceptions=True)

    first, failed, third = asyncio.run(main())
    assert (first.outputs[0].tolist(), str(failed), third.outputs[0].tolist()) == (
        [2],
        "negative",
        [6],
    )


def delay_sequences():
    return sequences.Sequences(lambda: runtime.create_runner(program(DELAY)), lambda answer: None)


def test_a_cancelled_step_ends_its_sequence():
    async def main():
        open_ones, x = delay_sequences(), [np.zeros((1, 2), np.int32)]
        await open_ones.run(x, {"sequence_id": 1, "sequence_start": True})
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await open_ones.run(x, {"sequence_id": 1})
        with pytest.raises(NpucError, match="is not open"):
            await open_ones.run(x, {"sequence_id": 1})
        await open_ones.run(x, {"sequence_id": 1, "sequence_start": True})

    asyncio.run(main())


def test_models_share_the_pes_that_the_server_was_given(monkeypatch):
    def names(context):
        return [device.name for device in context.devices]

    monkeypatch.setenv("NPUC_CARDS", "2")
    monkeypatch.setenv("FURIOSA_DEVICES", "npu:1:0-1")
    device_pool = DevicePool(None)
    contexts = [device_pool.acquire(x) for x in ("warboy*1", "warboy*1", "npu1pe0", None)]
    assert list(map(names, contexts)) == [["npu:1:0"], ["npu:1:1"], ["npu:1:0"], ["npu:1:0-1"]]
    with pytest.raises(NpucError, match="was not given"):
        device_pool.acquire("npu0pe0")
    for context in contexts:
        with pytest.raises(runtime.DeviceBusy):
            sync.Runtime()
        device_pool.release(context.devices)
    with sync.Runtime(), pytest.raises(runtime.DeviceBusy, match="another process"):
        device_pool.acquire("warboy*1")


def test_sequences_are_limited_in_number_and_end_when_idle(monkeypatch):
    async def main():
        async def step(key, starts):
            await open_ones.run(x, {"sequence_id": key, "sequence_start": starts})

        await asyncio.gather(step("a", True), step("b", True))
        with pytest.raises(QueueFull, match="2 open sequences"):
            await step("c", True)
        monkeypatch.setattr(sequences, "IDLE_SECONDS", 0)
        await step("c", True)
        with pytest.raises(NpucError, match="'a' is not open"):
            await step("a", False)

    open_ones, x = delay_sequences(), [np.zeros((1, 2), np.int32)]
    monkeypatch.setattr(sequences, "MAX_SEQUENCES", 2)
    asyncio.run(main())


def test_a_faulty_list_holds_back_its_models_until_it_is_mended(tmp_path):
    def index():
        entries = json.loads(server.request("/v2/repository/index", {})[1])
        return {entry["name"]: entry["reason"] for entry in entries}

    (models := tmp_path / "models").mkdir()
    for name in ("m.enf", "sum.enf"):
        (models / name).write_bytes(program(DELAY))
    (models / "notes.yaml").write_text("newest: sum.enf")
    listing = "model_config_list:\n- {name: mine, model: ./m.enf, %s: 1}"
    (models / "list.yaml").write_text(listing % "verson", "utf-16")
    settings = "server_name: lab\nfile_registry_config: {repository_root: models}"
    (tmp_path / "server.yaml").write_text(settings)
    with model_server(tmp_path, "--server-config=server.yaml") as server:
        assert json.loads(server.wait().request("/v2")[1])["name"] == "lab"
        reasons = index()
        assert (list(reasons), reasons["sum"]) == (["list.yaml", "sum"], "")
        assert "list.yaml:2" in reasons["list.yaml"]
        assert "verson" in server.request("/v2/repository/models/mine/load", {})[1]
        (models / "list.yaml").write_text(listing % "version")
        assert (list(index()), server.request("/v2/health/ready")[0]) == (["mine", "sum"], 400)
        assert server.request("/v2/repository/models/mine/load", {})[0] == 200
        assert server.request("/v2/health/ready")[0] == 200


def test_a_models_file_of_options_lies_between_its_own_and_the_servers(tmp_path):
    (tmp_path / "tuned.json").write_text('{"optimize_level": 0, "batch_size": 4, "tp_size": 1}')
    entry = "{name: m, model: m.enf, compiler_config: {config: tuned.json, tp_size: 2}}"
    (tmp_path / "list.yaml").write_text(f"model_config_list: [{entry}]")
    finder = ModelFinder([], tmp_path, {"optimize_level": 2, "dp_size": 1})
    (model,) = map(finder.loadable, finder.read().values())
    wanted = {"optimize_level": 0, "batch_size": 4, "tp_size": 2, "dp_size": 1}
    assert model.compiler_config == wanted


def test_a_repository_without_models_says_what_it_may_hold(tmp_path):
    (tmp_path / "m").mkdir()
    shutil.copy(DIGITS, tmp_path / "m/model.tflite")
    with pytest.warns(NpucWarning, match="holds no model; .* NAME/VERSION/model"):
        assert not ModelFinder([], tmp_path, {}).read()


def test_a_second_interrupt_ends_the_draining(tmp_path, ask):
    entry = {"name": "digits_int8", "model": str(DIGITS), "batch_size": 2}
    entry |= {"max_batch_delay_ms": 10_000, "compiler_config": {"optimize_level": 0}}
    (tmp_path / "m.yaml").write_text(json.dumps({"model_config_list": [entry]}))

    def wait_in_vain():
        with Client(server, "grpc") as client, pytest.raises(InferenceServerException):
            ask(client, 0)

    with model_server(tmp_path, "--model-config=m.yaml") as server, ThreadPoolExecutor() as pool:
        server.wait()
        waiting = pool.submit(wait_in_vain)
        eventually(lambda: server.metric("npuc_pending_requests"))
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: "draining" in server.log)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 130
        waiting.result()


@pytest.mark.parametrize("way", WAYS[1:])
def test_a_request_that_outlasts_the_draining_is_an_error(tmp_path, ask, way):
    entry = {"name": "digits_int8", "model": str(DIGITS), "batch_size": 2}
    entry |= {"max_batch_delay_ms": 10_000, "compiler_config": {"optimize_level": 0}}
    (tmp_path / "m.yaml").write_text(json.dumps({"model_config_list": [entry]}))

    def wait_in_vain():
        with Client(server, way) as client, pytest.raises(InferenceServerException):
            ask(client, 0)

    flags = "--model-config=m.yaml", "--drain-seconds=0"
    with model_server(tmp_path, *flags) as server, ThreadPoolExecutor() as pool:
        server.wait()
        waiting = pool.submit(wait_in_vain)
        eventually(lambda: server.metric("npuc_pending_requests"))
        server.process.terminate()
        assert server.process.wait(30) == 1
        assert server.log.endswith("requests were still open after 0 s\n")
        waiting.result()


def test_a_model_that_was_named_must_load(tmp_path):
    result = command("npuc", "serve", "--http-port=0", "--model-path", tmp_path / "absent.onnx")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].endswith("cannot read it: No such file or directory")


def test_the_vendors_files():
    folder = FIXTURES / "serving1"
    mnist, ssd = read_models(folder / "models.yaml")
    assert (mnist.version, mnist.batch_size, mnist.npu_device) == ("1.10", 4, "npu0pe0")
    assert mnist.compiler_config == {
        "keep_unsignedness": True,
        "split_unit": 0,
        "optimize_level": 1,
    }
    assert (ssd.path, ssd.version) == (folder / "models/ssd.onnx", "default")
    server = read_server(folder / "server.yaml")
    assert (server.name, server.version, server.autoload) == ("lab", "2.10", False)
    assert (server.http_port, server.grpc_port, server.repository) == (
        9000,
        9100,
        folder / "models",
    )


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("- name: a\n  modle: x", r"m.yaml:3: model_config_list.0.modle: unknown key"),
        ("- name: a", "m.yaml:2: model_config_list.0.model: it is missing"),
        ("- {name: a, model: x, path: y}", "path: another key sets it too; keep one"),
        ("- {name: [a], model: x}", "name: it must be one value"),
        ("- a", "m.yaml:2: model_config_list.0: it must be a table of keys"),
        ("  []", "m.yaml:1: model_config_list: it is empty"),
        ('- name: a\n  model: "C:\\models\\x"', "m.yaml:3: .*Windows path in single quotes"),
        ("- {name: a, model: x, confined: false}", "unknown key 'confined'"),
        ("- {name: a/b, model: x}", "cannot be part of a URL"),
        ("- {name: a, model: x}\n- {name: a, model: y}", "m.yaml:3: .*listed twice"),
        ("- {name: a, model: x, batch_size: 0}", "a whole number from 1 to 4096"),
        ("- {name: a, model: x, compiler_config: {output: x}}", "unknown option 'output'"),
        ("  name: a", "with a dash before each entry"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(entries, message, tmp_path):
    (tmp_path / "m.yaml").write_text(f"model_config_list:\n{entries}\n")
    with pytest.raises(NpucError, match=message):
        read_models(tmp_path / "m.yaml")
