"""The cache in a real Redis server or cluster."""

from urllib.parse import quote

import pytest

from helpers.graphs import IDENTITY
from helpers.onnx_models import scaling_model
from helpers.paths import command
from helpers.redis_cluster import redis_cluster
from helpers.servers import PASSWORD
from npuc.compiler import compile
from npuc.compiler.cache import deadline, settings, store, upkeep
from npuc.compiler.cache.lock import compilation_lock
from npuc.support.errors import NpucWarning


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


def test_the_command_leaves_other_keys_in_redis(server, monkeypatch):
    monkeypatch.setenv("FC_CACHE_STORE_URL", server.urls["rediss"])
    server.client.set("theirs", 1)
    compile(IDENTITY, target_npu="axon")
    listing, cleared = command("npuc", "cache").stdout, command("npuc", "cache", "clear").stdout
    assert ["axon" in listing, "removed 1 result" in cleared] == [True, True]
    assert "s3cr3t" not in listing + cleared
    assert server.client.keys() == [b"theirs"]
