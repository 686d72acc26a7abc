"""The cache's environment variables."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ...support.errors import UsageError
from ...support.parsing.booleans import environment_flag
from .store import FolderStore, Store

DEFAULT_LIFETIME = 30 * 24 * 3600


@dataclass(frozen=True)
class Lifetime:
    seconds: int | None
    """None if it is not set."""

    @property
    def when_written(self) -> int | None:
        """The seconds for which a new entry lives, or None for ever."""
        seconds = DEFAULT_LIFETIME if self.seconds is None else self.seconds
        return None if seconds < 0 else seconds

    def admits(self, age: float, granted: int | None) -> bool:
        """Whether an entry whose writer granted it so many seconds is still good."""
        if self.seconds is not None and self.seconds < 0:
            return True
        return all(most is None or max(age, 0) < most for most in (self.seconds, granted))


def is_enabled() -> bool:
    return environment_flag("FC_CACHE_ENABLED", default=True)


def lifetime() -> Lifetime:
    text = os.environ.get("FC_CACHE_LIFETIME", "").strip()
    if text and not re.fullmatch(r"[-+]?[0-9]{1,12}", text):
        raise UsageError(f"FC_CACHE_LIFETIME is {text!r}; it must be a whole number of seconds")
    return Lifetime(int(text) if text else None)


def store() -> Store:
    """No message quotes the URL, which may hold a password."""
    url = os.environ.get("FC_CACHE_STORE_URL", "").strip()
    if re.match(r"rediss?://", url, re.IGNORECASE):
        from .redis_store import RedisStore

        return RedisStore(url)
    if url.lower().startswith("file:///"):
        return FolderStore(Path(unquote(url[len("file://") :])))
    if re.search(r"://|rediss?:|^[^/\\]*:(?![\\/]).*@", url, re.IGNORECASE):
        raise UsageError("FC_CACHE_STORE_URL must be a folder, or start with redis:// or rediss://")
    return FolderStore(Path(os.path.expanduser(url or _default_folder())))


def _default_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(home):
        usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}
        home = usual.get(sys.platform, "~/.cache")
    return os.path.join(home, "npuc")
