"""Lifetimes, faults and upkeep of the cache's stores."""

import json
import logging
import signal
import subprocess
import sys
import time

import pytest

from helpers.graphs import IDENTITY
from helpers.paths import DIGITS, command
from helpers.servers import PASSWORD, eventually, free_port
from npuc.compiler import compile
from npuc.compiler.cache import deadline, store, upkeep
from npuc.support.errors import NpucWarning, UsageError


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
