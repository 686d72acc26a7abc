"""An empty cache for each test."""

import warnings

import pytest

from helpers.graphs import IDENTITY
from helpers.servers import redis_server
from npuc.compiler import compile, driver
from npuc.compiler.cache import deadline
from npuc.support import plugins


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
