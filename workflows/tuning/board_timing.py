"""Times a configuration on a real board, by running the user's `--board` command."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from ...support.command_output import captured_text, last_line
from ...support.errors import NpucError
from ...support.text import shorten

_MILLISECONDS = {"": 1, "ms": 1, "us": 1e-3, "µs": 1e-3, "μs": 1e-3, "ns": 1e-6, "s": 1e3}
_TIME = re.compile(r"(?:^|[\s:=])((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?([mnuµμ]?s|)\.?$", re.I)


@dataclass(frozen=True)
class Board:
    command: str
    runs: int = 5
    timeout: float = 600

    def time(self, files: Mapping[str, Path]) -> float:
        """One run, in milliseconds. The command gets each file as `{name}` and as `$NPUC_NAME`."""
        paths = {name: str(path.absolute()) for name, path in files.items()}
        field = rf"""(["']?)\{{({"|".join(paths)})\}}\1"""  # The user may have quoted it.
        line = re.sub(field, lambda found: shlex.quote(paths[found[2]]), self.command)
        environment = os.environ | {f"NPUC_{name.upper()}": path for name, path in paths.items()}
        return _milliseconds(self._run(line, environment))

    def _run(self, line: str, environment: Mapping[str, str]) -> str:
        with (
            TemporaryFile() as output,
            TemporaryFile() as errors,
            subprocess.Popen(
                line,
                shell=True,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            ) as process,
        ):
            try:
                process.wait(self.timeout)
            except BaseException as error:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired):
                    raise NpucError(f"the board's command took over {self.timeout:g} s") from None
                raise
            printed, said = captured_text(output), captured_text(errors)
        if process.returncode:
            last = f": {_ending(said)}" * bool(said.strip())
            raise NpucError(f"the board's command exited with {process.returncode}{last}")
        return printed


def _ending(text: str) -> str:
    return shorten(last_line(text).strip(), 200)


def _milliseconds(printed: str) -> float:
    found = _TIME.search(line := _ending(printed))
    if not found or (found.start() and not found[2]) or not 0 < float(found[1]) < 1e15:
        raise NpucError(f"the board's command must end with a time, such as 1.25 ms, not {line!r}")
    return float(found[1]) * _MILLISECONDS[found[2].lower()]
