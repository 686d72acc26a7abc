"""A Redis URL: the form that the `redis` library is given, and the form that messages show."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from ...support.errors import UsageError

_ADDRESS = re.compile(r"(\[[\da-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?(?:(?<=/)(\d{1,6}))?")
_QUERY = re.compile(r"\?(?=[^@]*$|(?:[^@]*&)?(?:username|password|client_name|ssl_\w+)=)")
"""A ? before an @ is part of the password, unless an option of free text follows it."""


class RedisUrl:
    def __init__(self, url: str) -> None:
        """The last @ ends the password, so it may hold any character unescaped but %.

        The library would take a piece of such a password for the host, and show it in errors.
        """
        scheme, _, rest = url.partition("://")
        rest, *query = _QUERY.split(rest, maxsplit=1)
        credentials, _, address = rest.rpartition("@")
        found = _ADDRESS.fullmatch(address)
        if not found or int(found[2] or 0) > 65535:
            form = f"{scheme}://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?OPTION=VALUE&...]"
            raise UsageError(f"FC_CACHE_STORE_URL is malformed; write it as {form}")
        host, port, database = found.groups("")
        user, colon, password = map(unquote, credentials.partition(":"))
        if not colon:
            user, password = "", user
        scheme, port = scheme.lower(), port or "6379"
        login = ":".join(quote(x, safe="", errors="surrogateescape") for x in (user, password))
        self._base = f"{scheme}://{login}@{host}:{port}/{database or 0}"
        self._options = [x for x in "".join(query).replace("#", "%23").split("&") if x]
        self.text = f"{self._base}?{'&'.join(self._options)}"
        self.uses_tls = scheme == "rediss"
        values = parse_qsl("&".join(self._options))
        self._secrets = [password, *(value for key, value in values if key.endswith("password"))]
        database = next((x for key, x in values if key == "db" and x.isdigit()), database)
        self.name = f"{scheme}://{host}:{port}/{database or 0}"

    def check_options(self, redis: Any) -> None:
        """Nothing connects. An option is named by its place, as it may be a piece of a password."""
        for number, option in enumerate(self._options, 1):
            subject = f"option {number} of FC_CACHE_STORE_URL"
            name, _, value = option.partition("=")
            if not value:  # The library would ignore it.
                raise UsageError(f"{subject} has no value; write it as OPTION=VALUE")
            if name == "decode_responses":
                raise UsageError(f"{subject} is decode_responses, but entries are not text")
            try:
                redis.ConnectionPool.from_url(f"{self._base}?{option}").make_connection()
            except Exception:
                problem = "is unknown to the redis library, or has a wrong value"
                hint = "; it needs rediss://" * (name.startswith("ssl_") and not self.uses_tls)
                raise UsageError(f"{subject} {problem}{hint}") from None

    def without_secrets(self, message: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            message = message.replace(secret, "***")
        return message
