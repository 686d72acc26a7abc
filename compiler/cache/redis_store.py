"""The store that is a Redis server, or a cluster of them."""

import importlib
import os
import re
import weakref
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from .records import LABEL_BYTES
from .redis_url import RedisUrl
from .store import CHUNK_BYTES, Listed, Progress

_PREFIX, _DRAFTS, _LOCKS = "npuc:cache:", "npuc:draft:", "npuc:lock:"
_DRAFT_SECONDS = 600
_SOCKET_SECONDS = 3
_KEYS_AT_ONCE = 1000


class RedisStore:
    def __init__(self, url: str) -> None:
        self._url = RedisUrl(url)
        self.name = self._url.name
        self._redis: Any = None
        self._connected: Any = None

    def prepare(self) -> None:
        if self._redis:
            return
        try:
            redis = importlib.import_module("redis")
        except ImportError:
            raise OSError("it needs npuc's `redis` extra, or `pip install redis`") from None
        self._url.check_options(redis)
        self._redis = redis

    def _new_client(self, kind: Any) -> Any:
        """The URL's own options win over these."""
        client = kind.from_url(
            self._url.text,
            socket_timeout=_SOCKET_SECONDS,
            socket_connect_timeout=_SOCKET_SECONDS,
            retry=self._redis.retry.Retry(self._redis.backoff.NoBackoff(), 0),
            **({"ssl_check_hostname": True} if self._url.uses_tls else {}),  # Off before redis 6.
        )
        weakref.finalize(self, client.close).atexit = False
        return client

    def _connect(self) -> Any:
        """A cluster is known by its slots, since many users may not run INFO."""
        client = self._new_client(self._redis.Redis)
        try:
            client.execute_command("CLUSTER", "SLOTS")
        except self._redis.ResponseError:
            return client
        client.close()
        return self._new_client(self._redis.RedisCluster)

    @contextmanager
    def _client(self) -> Generator[Any]:
        """It lasts as long as the store, because a cluster's is slow to set up."""
        try:
            if self._connected is None:
                self._connected = self._connect()
            yield self._connected
        except Exception as error:  # A server that is no Redis can make the client raise anything.
            said = " ".join(self._url.without_secrets(str(error)).split())
            # Redis quotes the arguments of a command that it does not know, and may cut them.
            said = re.split("with args|Protocol Error", said)[0] or type(error).__name__
            raise OSError(said[:200]) from None

    def get(self, key: str, progress: Progress) -> bytes | None:
        """Pieces of two writers' entries may meet here. Those fail the checksum."""
        pieces: list[bytes] = []
        with self._client() as client:
            while not pieces or len(pieces[-1]) == CHUNK_BYTES:
                start = len(pieces) * CHUNK_BYTES
                pieces.append(client.getrange(_PREFIX + key, start, start + CHUNK_BYTES - 1))
                progress(len(pieces[-1]))
        return b"".join(pieces) or None

    def put(self, key: str, data: bytes, lifetime: int | None, progress: Progress) -> None:
        with self._client() as client:
            if len(data) <= CHUNK_BYTES:
                client.set(_PREFIX + key, data, ex=lifetime)
                return
            # The draft of a writer that dies expires by itself. The braces put it in the entry's
            # slot of a cluster, which cannot rename from one slot to another.
            name = _PREFIX + key
            draft = f"{_DRAFTS}{{{name}}}:{os.urandom(16).hex()}"
            client.set(draft, b"", ex=_DRAFT_SECONDS)
            for start in range(0, len(data), CHUNK_BYTES):
                client.append(draft, piece := data[start : start + CHUNK_BYTES])
                progress(len(piece))
            client.rename(draft, name)
            if lifetime is None:
                client.persist(name)
            else:
                client.expire(name, lifetime)

    def delete(self, *keys: str) -> None:
        with self._client() as client:
            for key in keys:
                client.delete(_PREFIX + key)

    def clear(self, progress: Progress) -> None:
        with self._client() as client:
            names: Iterator[bytes] = client.scan_iter(f"{_PREFIX}*", _KEYS_AT_ONCE)
            while batch := list(islice(names, _KEYS_AT_ONCE)):
                pipeline = client.pipeline(transaction=False)
                for name in batch:  # One command cannot name keys of several slots.
                    pipeline.delete(name)
                pipeline.execute()
                progress(CHUNK_BYTES)

    def acquire(self, name: str, token: str, seconds: int) -> bool:
        """False if another holds the lock."""
        with self._client() as client:
            return client.lock(_LOCKS + name, seconds).acquire(blocking=False, token=token)

    def release(self, name: str, token: str) -> None:
        with self._client() as client, suppress(self._redis.exceptions.LockNotOwnedError):
            client.lock(_LOCKS + name).do_release(token)

    def entries(self) -> Iterator[Listed]:
        with self._client() as client:
            for name in set(client.scan_iter(f"{_PREFIX}*", _KEYS_AT_ONCE)):
                size, start = client.strlen(name), client.getrange(name, 0, LABEL_BYTES - 1)
                if size:
                    yield Listed(name.decode(errors="replace").removeprefix(_PREFIX), size, start)

    def tidy(self) -> None:
        pass
