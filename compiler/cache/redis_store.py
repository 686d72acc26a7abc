"""The store that is a Redis server."""

import importlib
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote

from ...support.errors import UsageError
from .records import LABEL_BYTES
from .store import CHUNK_BYTES, Listed, Progress

_PREFIX, _DRAFTS, _LOCKS = "npuc:cache:", "npuc:draft:", "npuc:lock:"
_DRAFT_SECONDS = 600
_SOCKET_SECONDS = 3
_ADDRESS = re.compile(r"(\[[\da-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?(?:(?<=/)(\d{1,6}))?")
_PARAMETERS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


class RedisStore:
    def __init__(self, url: str) -> None:
        """The last @ ends the password, so it may hold any character unescaped but %."""
        scheme, _, rest = url.partition("://")
        rest, *query = re.split(r"\?(?=(?:password|ssl_\w+)=)", rest, maxsplit=1)
        credentials, _, address = rest.rpartition("@")
        found = _ADDRESS.fullmatch(address)
        if not found or int(found[2] or 0) > 65535:
            form = f"{scheme}://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]"
            raise UsageError(f"FC_CACHE_STORE_URL is malformed; write it as {form}")
        host, port, database = found.groups("")
        parameters = dict(parse_qsl("".join(query)))
        if not parameters.keys() <= set(_PARAMETERS):
            known = ", ".join(_PARAMETERS)
            raise UsageError(f"FC_CACHE_STORE_URL has an unknown parameter; it takes {known}")
        user, colon, password = credentials.partition(":")
        if not colon:
            user, password = "", user
        self.name = f"{scheme}://{host}:{port or 6379}/{database or 0}"
        self._options: dict[str, Any] = {
            "host": host.strip("[]"),
            "port": int(port or 6379),
            "db": int(database or 0),
            "username": unquote(user) or None,
            "password": unquote(password) or None,
            "ssl": scheme.lower() == "rediss",
            "socket_timeout": _SOCKET_SECONDS,
            "socket_connect_timeout": _SOCKET_SECONDS,
            **parameters,
        }
        self._redis: Any = None

    def prepare(self) -> None:
        try:
            self._redis = importlib.import_module("redis")
        except ImportError:
            raise OSError("it needs npuc's `redis` extra, or `pip install redis`") from None

    @contextmanager
    def _client(self) -> Generator[Any]:
        redis = self._redis
        no_retries = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
        try:
            with redis.Redis(**self._options, retry=no_retries) as client:
                yield client
        except Exception as error:  # A server that is no Redis can make the client raise anything.
            said, secret = " ".join(str(error).split()), self._options["password"]
            # Redis quotes the arguments of a command that it does not know, and may cut them.
            said = re.split("with args|Protocol Error", said)[0] or type(error).__name__
            raise OSError((said.replace(secret, "***") if secret else said)[:200]) from None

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
            # The draft of a writer that dies expires by itself.
            draft = _DRAFTS + os.urandom(16).hex()
            client.set(draft, b"", ex=_DRAFT_SECONDS)
            for start in range(0, len(data), CHUNK_BYTES):
                client.append(draft, piece := data[start : start + CHUNK_BYTES])
                progress(len(piece))
            swap = client.pipeline().rename(draft, name := _PREFIX + key)
            (swap.persist(name) if lifetime is None else swap.expire(name, lifetime)).execute()

    def delete(self, *keys: str) -> None:
        with self._client() as client:
            for key in keys:
                client.delete(_PREFIX + key)

    def acquire(self, name: str, token: str, seconds: int) -> bool:
        """False if another holds the lock."""
        with self._client() as client:
            return client.lock(_LOCKS + name, seconds).acquire(blocking=False, token=token)

    def release(self, name: str, token: str) -> None:
        with self._client() as client, suppress(self._redis.exceptions.LockNotOwnedError):
            client.lock(_LOCKS + name).do_release(token)

    def entries(self) -> Iterator[Listed]:
        with self._client() as client:
            for name in set(client.scan_iter(f"{_PREFIX}*", 1000)):
                size, start = client.strlen(name), client.getrange(name, 0, LABEL_BYTES - 1)
                if size:
                    yield Listed(name.decode(errors="replace").removeprefix(_PREFIX), size, start)

    def tidy(self) -> None:
        pass
