import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from urllib.parse import quote

import pytest

from helpers.onnx_models import scaling_model
from helpers.paths import DIGITS, ROOT, command
from helpers.redis_cluster import redis_cluster
from helpers.servers import PASSWORD, eventually, free_port, redis_server
from npuc.compiler import Options, compile, driver
from npuc.compiler.cache import CacheEntry, deadline, settings, store, upkeep
from npuc.compiler.cache.lock import compilation_lock
from npuc.quantizer import Ranges
from npuc.support import plugins
from npuc.support.errors import NpucError, NpucWarning, UsageError

IDENTITY = b"""graph.model do {
  %x = graph.input "x" : tensor<1x4xi8>
  graph.output "y" %x
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FC_CACHE_ENABLED", "1")
    monkeypatch.setenv("FC_CACHE_STORE_URL", str(tmp_path / "cache"))
    monkeypatch.setattr(deadline, "resting", {})
    monkeypatch.setattr(plugins, "_added", {})  # Other tests add plugins, which have no key.
    monkeypatch.setattr(plugins, "loaded_files", [])
    monkeypatch.setattr(plugins, "_published_files", set())
    return tmp_path / "cache"


@pytest.fixture
def hits(monkeypatch):
    """Compiles, and tells whether the compiler stayed idle."""
    calls, afresh = [], driver.compile_afresh
    monkeypatch.setattr(driver, "compile_afresh", lambda *x: calls.append(x) or afresh(*x))

    def hits(source=IDENTITY, **options):
        calls.clear()
        result = compile(source, **options)
        hit = not calls
        with warnings.catch_warnings(action="ignore"):
            assert result == compile(source, **options | {"no_cache": True})
        return hit

    return hits


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path) as server:
        yield server


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "tls"])
def started_cluster(request, tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster"), tls=request.param) as cluster:
        yield cluster


@pytest.fixture
def cluster(started_cluster, folder, monkeypatch):
    monkeypatch.setenv("FC_CACHE_STORE_URL", started_cluster.url)
    monkeypatch.setattr(deadline, "_SECONDS", 60)  # A busy machine is slow to meet three servers.
    for node in started_cluster.nodes:
        node.flushall()
    return started_cluster


def test_a_hit_gives_the_same_bytes_and_imports_no_compiler(tmp_path):
    model = scaling_model(tmp_path / "m.onnx", 2)
    with pytest.warns(NpucWarning, match="the model is float"):
        expected = compile(model, machine={"clock_mhz": 500})
    line = ["-X", "importtime", shutil.which("npuc", path=os.path.dirname(sys.executable))]
    line += ["compile", model, "-v", "--set", "clock_mhz=500"]
    result = command("python", *line, cwd=tmp_path)
    assert (tmp_path / "output.enf").read_bytes() == expected
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "npuc.compiler.cache" in imported
    assert not imported & {"xdsl", "onnx", "numpy"}
    assert "warning: the model is float" in result.stderr
    assert "; it runs on the host" in result.stderr


def test_reports_are_written_when_the_program_is_cached(tmp_path, hits):
    assert [hits(DIGITS), hits(DIGITS, target_npu="warboy-2pe")] == [False, True]
    compile(DIGITS, dot_graph=tmp_path / "g.dot", analyze_memory=tmp_path / "m.json")
    assert "digraph" in (tmp_path / "g.dot").read_text()
    assert json.loads((tmp_path / "m.json").read_text())


def test_the_key_covers_the_model_the_options_and_the_machine(tmp_path, hits):
    machine = tmp_path / "machine.yaml"
    assert [hits(), hits(), hits(IDENTITY.replace(b"1x4", b"1x5"))] == [False, True, False]
    for options in ({"target_npu": "axon"}, {"batch_size": 2}, {"machine": {"clock_mhz": 9}}):
        assert [hits(**options), hits(**options)] == [False, True]
    for clock in (100, 200):
        machine.write_text(f"version: 1\ntarget: axon\nset:\n  clock_mhz: {clock}\n")
        assert [hits(machine_file=machine), hits(machine_file=machine)] == [False, True]


@pytest.mark.filterwarnings("ignore:the model is float")
def test_the_key_covers_external_data(tmp_path, hits):
    model = scaling_model(tmp_path / "m.onnx", 2)
    assert [hits(model), hits(model)] == [False, True]
    before = model.read_bytes()
    assert scaling_model(model, 3).read_bytes() == before
    assert [hits(model), hits(model)] == [False, True]
    with pytest.raises(NpucError, match="must be given by its path"):
        compile(before)


def test_the_key_covers_a_saved_models_variables(tmp_path):
    def key():
        return CacheEntry(str(tmp_path), b"saved model", Options())._key

    (tmp_path / "variables").mkdir()
    keys = []
    for content in "aab":
        (tmp_path / "variables/variables.data-00000-of-00001").write_text(content)
        keys.append(key())
    assert keys[0] == keys[1] != keys[2]


def test_the_key_covers_a_file_that_a_pass_reads(tmp_path, hits):
    model = b"""graph.model do {
      %x = graph.input "x" : tensor<1x4xf32>
      %y = graph.add %x, %x {layer = "y"} : tensor<1x4xf32>
      graph.output "y" %y
    }"""
    passes = f'graph-quantize{{ranges="{tmp_path}/r.json"}}'
    for most in (1, 5):
        Ranges({"x": (0, most), "y": (0, 2 * most)}).save(tmp_path / "r.json")
        assert [hits(model, passes=passes, target_ir="graph") for _ in "ab"] == [False, True]


def test_edited_source_never_meets_a_stale_entry(tmp_path):
    """In a pass, in a target's data, in a new folder, and while the process runs."""
    site = tmp_path / "site"
    for name in os.listdir(ROOT):
        if (ROOT / name / "__init__.py").exists():
            shutil.copytree(ROOT / name, site / "npuc" / name, ignore=shutil.ignore_patterns("c"))
    (site / "npuc/__init__.py").touch()
    (site / "npuc/novel").mkdir()
    script = (
        "import sys; from npuc.compiler.cache.code import code_digest\n"
        "[open(name, 'a').write(' ') for name in sys.argv[1:]]; print(code_digest())"
    )

    def digest(*edited_meanwhile):
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
        return command("python", "-c", script, *edited_meanwhile, cwd=tmp_path, env=environment)

    digests = [digest().stdout]
    assert digest().stdout == digests[0] != ""
    edits = "passes/graph/fuse.py targets/axon/fitted.json novel/__init__.py novel/more.py"
    for name in edits.split():
        with open(site / "npuc" / name, "a") as file:
            file.write("\n")
        digests.append(digest().stdout)
    assert len(set(digests)) == len(digests)
    assert "fuse.py has changed since" in digest(site / "npuc/passes/graph/fuse.py").stderr


@pytest.mark.parametrize("published", [False, True])
def test_a_compilation_that_uses_a_plugin_is_not_cached(tmp_path, published):
    """The pass reads an environment variable, which no key could cover."""
    (tmp_path / "m.mlir").write_bytes(IDENTITY)
    (tmp_path / "mine.py").write_text(
        "import dataclasses, os, xdsl.passes, npuc.plugins\n"
        + "@npuc.plugins.add_pass\n" * (not published)
        + "@dataclasses.dataclass(frozen=True)\n"
        "class Note(xdsl.passes.ModulePass):\n"
        "    name = 'note'\n"
        "    def apply(self, ctx, op):\n"
        "        open('log', 'a').write(os.environ['NOTE'])"
    )
    if published:
        (tmp_path / "mine-1.dist-info").mkdir()
        (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[npuc.passes]\nnote=mine:Note")

    def run(flags, note=""):
        environment = os.environ | {"NOTE": note, "PYTHONPATH": str(tmp_path)}
        result = command("npuc", "compile", "m.mlir", "-v", *flags, cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stderr
        return result.stderr

    flags = ["--insert-after=graph-fuse=note", *["--load=mine.py"] * (not published)]
    assert all("the plugin mine.py is in use" in run(flags, note) for note in "12")
    assert (tmp_path / "log").read_text() == "12"
    assert ["found in the cache" in run([]) for _ in "12"] == [False, True]


def test_the_lock_admits_one_at_a_time_and_outlives_no_holder(server, monkeypatch):
    monkeypatch.setenv("FC_CACHE_STORE_URL", server.urls["redis"])
    redis = settings.store()
    redis.prepare()
    with compilation_lock("m"):
        assert not redis.acquire("m", "another", 1)
        assert redis.acquire("n", "another", 1)
    assert redis.acquire("m", "a holder that dies", 1)
    with compilation_lock("m"):
        redis.release("m", "a holder that dies")
        assert not redis.acquire("m", "another", 1)


def test_a_plugin_without_a_file_turns_the_cache_off(hits, folder):
    plugins.add_plugin("pass", "from-a-notebook", object())
    assert [hits(), hits(), folder.exists()] == [False, False, False]


def test_the_cache_can_be_turned_off(hits, folder, monkeypatch):
    assert [hits(no_cache=True), folder.exists()] == [False, False]
    assert [hits(), hits(no_cache=True)] == [False, False]
    monkeypatch.setenv("FC_CACHE_ENABLED", "0")
    assert not hits()


def test_the_default_folder_is_in_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("FC_CACHE_STORE_URL")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compile(IDENTITY)
    assert len(list(tmp_path.glob("npuc/*.entry"))) == 1


@pytest.mark.parametrize("kind", ["folder", "redis", "rediss"])
def test_each_lifetime(kind, hits, monkeypatch, request):
    server = None if kind == "folder" else request.getfixturevalue("server")
    if server:
        monkeypatch.setenv("FC_CACHE_STORE_URL", server.urls[kind])

    def lifetimes():
        stored = [entry.lifetime_s for entry in upkeep.list_entries().entries]
        if server:  # Redis itself must expire them.
            left = list(map(server.client.ttl, server.client.keys()))
            assert left == pytest.approx([x or -1 for x in stored], abs=60)
        return stored

    assert [hits(), hits(), hits(batch_size=2)] == [False, True, False]
    assert lifetimes() == [30 * 86400] * 2
    monkeypatch.setenv("FC_CACHE_LIFETIME", "0")
    assert [hits(), hits(), lifetimes()] == [False, False, []]
    monkeypatch.setenv("FC_CACHE_LIFETIME", "-1")
    assert [hits(), lifetimes()] == [False, [None]]
    now = time.time
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: now() + 1e9)
        assert hits()
        later.setenv("FC_CACHE_LIFETIME", "7200")
        assert [hits(), hits(), lifetimes()] == [False, True, [7200]]
    upkeep.prune(keep_bytes=0)
    monkeypatch.setenv("FC_CACHE_LIFETIME", "1")
    compile(IDENTITY)
    monkeypatch.delenv("FC_CACHE_LIFETIME")
    time.sleep(1.01)
    assert not server or eventually(lambda: not server.client.keys())
    assert not hits()


@pytest.mark.filterwarnings("ignore:the model is float")
def test_a_large_entry_goes_through_redis_in_pieces(server, hits, monkeypatch, tmp_path):
    monkeypatch.setenv("FC_CACHE_STORE_URL", server.urls["rediss"])
    model = scaling_model(tmp_path / "m.onnx", 2, size=700_000)
    assert [hits(model), hits(model)] == [False, True]
    (key,) = server.client.keys()
    assert server.client.strlen(key) > 2 * store.CHUNK_BYTES
    assert server.client.ttl(key) > 29 * 86400
    server.client.setrange(key, store.CHUNK_BYTES, b"damage")
    assert [hits(model), hits(model)] == [False, True]


def test_a_lifetime_of_0_removes_any_number_of_entries_and_nothing_else(server, monkeypatch):
    server.client.mset({"theirs": 1} | {f"npuc:cache:{number:064x}": 1 for number in range(2500)})
    monkeypatch.setenv("FC_CACHE_STORE_URL", server.urls["redis"])
    monkeypatch.setenv("FC_CACHE_LIFETIME", "0")
    compile(IDENTITY, no_cache=True)
    assert server.client.dbsize() == 2501
    compile(IDENTITY)
    assert server.client.keys() == [b"theirs"]


def test_a_cluster_holds_entries_and_locks_on_all_its_nodes(cluster, hits, monkeypatch):
    assert [hits(), hits()] == [False, True]
    (redis := settings.store()).prepare()
    for key in (keys := [f"{number:064x}" for number in range(8)]):
        redis.put(key, data := key.encode() * (store.CHUNK_BYTES // 50), 5000, int)
        assert redis.get(key, int) == data
        assert [redis.acquire(key, token, 60) for token in "ab"] == [True, False]
        redis.release(key, "a")
    for node in cluster.nodes:
        assert min(map(node.ttl, node.keys())) > 4000
    assert sum(node.dbsize() for node in cluster.nodes) == len(keys) + 1
    assert len(upkeep.prune().entries) == len(keys)  # They have no labels.
    assert hits()
    for key in keys:
        redis.put(key, b"small", None, int)
    monkeypatch.setenv("FC_CACHE_LIFETIME", "0")
    assert not hits()
    assert [node.dbsize() for node in cluster.nodes] == [0, 0, 0]


def test_a_cluster_has_no_second_database(cluster, monkeypatch):
    monkeypatch.setenv("FC_CACHE_STORE_URL", f"{cluster.url}{'?&'['?' in cluster.url]}db=1")
    with pytest.warns(NpucWarning, match="cannot read.*/1: .*not allowed in cluster mode"):
        compile(IDENTITY)


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_urls_options_reach_the_library(protocol, server, hits, monkeypatch):
    query = f"db=3&protocol={protocol}&socket_timeout=30&client_name=mine&password={PASSWORD}"
    monkeypatch.setenv("FC_CACHE_STORE_URL", f"redis://127.0.0.1:{server.port}?{query}")
    assert [hits(), hits()] == [False, True]
    assert list(server.client.info("keyspace")) == ["db3"]
    assert upkeep.list_entries().store == f"redis://127.0.0.1:{server.port}/3"
    (redis := settings.store()).prepare()
    assert redis.get("absent", int) is None
    clients = {(x["name"], x["resp"]) for x in server.client.client_list() if x["db"] == "3"}
    assert clients == {("mine", str(protocol))}


@pytest.mark.parametrize(
    "login", ["me:a?b=c@d/e#f:g", f"me:{quote('a?b=c@d/e#f:g', safe='')}", PASSWORD]
)
def test_a_password_needs_no_escapes_and_its_user_few_rights(login, server, hits, monkeypatch):
    rights = "on >a?b=c@d/e#f:g ~npuc:* +@read +@write +@connection"
    server.client.execute_command("ACL", "SETUSER", "me", *rights.split())
    monkeypatch.setenv("FC_CACHE_STORE_URL", f"redis://{login}@127.0.0.1:{server.port}?db=2")
    assert [hits(), hits()] == [False, True]


def test_tls_with_a_clients_certificate(server, hits, monkeypatch, tmp_path):
    public, private = tmp_path / "loopback.crt", tmp_path / "loopback.key"
    server.client.config_set("tls-ca-cert-file", str(public))
    server.client.config_set("tls-auth-clients", "yes")
    url = server.urls["rediss"]
    monkeypatch.setenv("FC_CACHE_STORE_URL", f"{url}&ssl_certfile={public}&ssl_keyfile={private}")
    assert [hits(), hits()] == [False, True]
    monkeypatch.setenv("FC_CACHE_STORE_URL", url)
    with pytest.warns(NpucWarning, match="cannot read"):
        assert not hits()


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("unreachable", "cannot read.*refused"),
        ("stalled", "cannot read.*did not answer"),
        ("socket_timeout", "cannot read.*Timeout"),
        ("read-only", "cannot write.*permissions"),
        ("full", "cannot write.*maxmemory"),
        ("wrong password", "cannot read.*invalid"),
        ("unknown certificate", "cannot read.*CERTIFICATE_VERIFY_FAILED"),
        ("another host's certificate", "cannot read.*not valid for 'localhost'"),
        ("read-only folder", "cannot write"),
    ],
)
def test_a_failing_store_costs_one_warning(trouble, message, server, folder, monkeypatch, caplog):
    url = server.urls["redis"]
    match trouble:
        case "unreachable":
            url = url.replace(str(server.port), str(free_port()))
        case "stalled":
            server.process.send_signal(signal.SIGSTOP)
        case "socket_timeout":
            url += "?socket_timeout=0.01"
            server.process.send_signal(signal.SIGSTOP)
        case "another host's certificate":
            url = server.urls["rediss"].replace("@127.0.0.1", "@localhost")
        case "read-only":
            server.client.execute_command("ACL", "SETUSER", "default", "-@write")
        case "full":
            server.client.config_set("maxmemory", 1)
        case "wrong password":
            url = url.replace(PASSWORD, f"{PASSWORD}x")
        case "unknown certificate":
            url = server.urls["rediss"].partition("?")[0]
        case _:  # Permissions would not stop root.
            folder.symlink_to(folder.with_name("absent") / "too")
            url = str(folder)
    monkeypatch.setenv("FC_CACHE_STORE_URL", url)
    caplog.set_level(logging.DEBUG)
    waits, call = [], deadline.Deadline.call

    def timed(self, work):
        began = time.monotonic()
        try:
            return call(self, work)
        finally:
            waits.append(time.monotonic() - began)

    monkeypatch.setattr(deadline.Deadline, "call", timed)
    with pytest.warns(NpucWarning, match=message) as caught:
        results = {compile(IDENTITY) for _ in range(3)}
    assert results == {compile(IDENTITY, no_cache=True)}
    assert len(caught) == 1
    assert sum(waits) < 2
    assert "s3cr3t" not in f"{caught[0].message} {caplog.text}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FC_CACHE_ENABLED", "maybe"),
        ("FC_CACHE_LIFETIME", "2h"),
        ("FC_CACHE_STORE_URL", "redis://:s3cr3t"),
        ("FC_CACHE_STORE_URL", "redis://:s3cr3t@"),
        ("FC_CACHE_STORE_URL", "redis:/:s3cr3t@127.0.0.1"),
        ("FC_CACHE_STORE_URL", ":s3cr3t@127.0.0.1:1"),
        ("FC_CACHE_STORE_URL", "http://u:s3cr3t@127.0.0.1:1"),
        ("FC_CACHE_STORE_URL", "redis://127.0.0.1:1?s3cr3t=1"),
        ("FC_CACHE_STORE_URL", "redis://127.0.0.1:1?password=top@s3cr3t&db=one"),
        ("FC_CACHE_STORE_URL", "redis://127.0.0.1:1?s3cr3t"),
        ("FC_CACHE_STORE_URL", "redis://:s3cr3t@127.0.0.1:1?protocol=9"),
        ("FC_CACHE_STORE_URL", "redis://:s3cr3t@127.0.0.1:1?decode_responses=1"),
        ("FC_CACHE_STORE_URL", "redis://:s3cr3t@127.0.0.1:1?ssl_ca_certs=file"),
    ],
)
def test_a_wrong_setting_is_named_and_no_password_is(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=name) as caught:
        compile(IDENTITY)
    assert "s3cr3t" not in str(caught.value)


def test_eight_processes_compile_one_model(folder):
    """They are forked from one that has imported the compiler, so that they really meet."""
    script = (
        "import multiprocessing, sys; from npuc.compiler import compile, driver\n"
        "right, start = compile(sys.argv[1], no_cache=True), multiprocessing.Barrier(8)\n"
        "def work(): start.wait(); assert all(compile(sys.argv[1]) == right for _ in range(3))\n"
        "crowd = [multiprocessing.get_context('fork').Process(target=work) for _ in range(8)]\n"
        "[x.start() for x in crowd]; [x.join() for x in crowd]; print([x.exitcode for x in crowd])"
    )
    result = command("python", "-c", script, DIGITS)
    assert (result.stdout, result.stderr) == (f"{[0] * 8}\n", "")
    assert [path.suffix for path in folder.glob("[!.]*")] == [".entry"]


@pytest.mark.parametrize("killed", [True, False], ids=["killed", "no room"])
def test_a_write_that_ends_midway_leaves_no_entry(killed, hits, folder):
    """The kernel stops the write at a limit on the size of files, by a signal or by an error."""
    script = (
        "import resource, signal, sys; from npuc.compiler import compile\n"
        "right = compile(sys.argv[1], no_cache=True)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"signal.signal(signal.SIGXFSZ, signal.{'SIG_DFL' if killed else 'SIG_IGN'})\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))\n"
        "assert compile(sys.argv[1]) == right"
    )
    result = subprocess.run([sys.executable, "-B", "-c", script, DIGITS], capture_output=True)
    assert result.returncode == -signal.SIGXFSZ * killed
    assert result.stderr.count(b"cannot write the cache") == (not killed)
    assert [path.stat().st_size for path in folder.iterdir()] == [5000] * killed
    assert [hits(DIGITS), hits(DIGITS)] == [False, True]


def test_a_damaged_entry_is_replaced(hits, folder):
    compile(IDENTITY, batch_size=2)
    (other,) = folder.glob("*.entry")
    compile(IDENTITY)
    (entry,) = set(folder.glob("*.entry")) - {other}
    good = entry.read_bytes()
    flips = [
        good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in (0, 9, 30, 500, len(good) - 1)
    ]
    for damaged in (b"", good[:10], good[:-1], good + b"\0", other.read_bytes(), *flips):
        entry.write_bytes(damaged)
        assert not hits()
    assert hits()


def test_a_folder_tidies_itself_and_leaves_other_files(folder, monkeypatch):
    for size, lifetime in ((2, "-1"), (3, "5"), (4, "99999"), (5, "99999")):
        monkeypatch.setenv("FC_CACHE_LIFETIME", lifetime)
        compile(IDENTITY, batch_size=size)
    (folder / "notes.txt").touch()
    (draft := folder / f"{'0' * 64}.{'0' * 16}.draft").touch()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 4000)
    monkeypatch.setattr(store, "MAX_FOLDER_BYTES", 2.5 * upkeep.list_entries().entries[0].bytes)
    compile(IDENTITY)
    assert [x.lifetime_s for x in upkeep.list_entries().entries] == [99999, 99999, None]
    assert [(folder / "notes.txt").exists(), draft.exists()] == [True, False]


def test_the_command_leaves_other_keys_in_redis(server, monkeypatch):
    monkeypatch.setenv("FC_CACHE_STORE_URL", server.urls["rediss"])
    server.client.set("theirs", 1)
    compile(IDENTITY, target_npu="axon")
    listing, cleared = command("npuc", "cache").stdout, command("npuc", "cache", "clear").stdout
    assert ["axon" in listing, "removed 1 result" in cleared] == [True, True]
    assert "s3cr3t" not in listing + cleared
    assert server.client.keys() == [b"theirs"]


def test_the_command_lists_and_prunes(folder):
    compile(DIGITS, target_npu="axon")
    (folder / f"{'0' * 64}.entry").write_text("damaged")
    listing = command("npuc", "cache").stdout
    assert all(x in listing for x in ("digits_int8.tflite  axon", "30d", "damaged", "2 results"))
    assert (
        "removed 1 result of 7 bytes" in command("npuc", "cache", "prune", "--older-than=7d").stdout
    )
    (entry,) = json.loads(command("npuc", "cache", "clear", "--json").stdout)["entries"]
    assert (entry["model"], list(folder.glob("*.entry"))) == (DIGITS.name, [])
